"""What a column's name says about it, in the conventions of ATLAS, CMS, LHCb, ALICE, Belle II and RooStats."""

import re
from collections.abc import Collection

_EVENT_NUMBERS = (
    *("event", "eventnumber", "eventid", "eventno", "eventnum", "eventnr", "eventnb"),
    *("evt", "evtnum", "evtnumber", "evtid", "evtno", "evtnr", "evtnb", "evid", "ievent", "ievt"),
)
_COLLISIONS = ("globalbc", "collisionid", "indexcollisions")  # ALICE has no event number
_EVENT_IDS = (*_EVENT_NUMBERS, *_COLLISIONS)
_NUMBER = "(number|no|nr|nb|num|id)?"
_COUNTERS = {
    "event": "|".join(_EVENT_NUMBERS),
    "run": f"run{_NUMBER}",
    "luminosity block": f"(lumi(nosity)?(block|section|sec)|lbn){_NUMBER}",
    "candidate": "n?candidate",
}
_SERIES = re.compile(
    rf"{_COUNTERS['run']}|{_COUNTERS['luminosity block']}|(subrun|lumi|experiment|production){_NUMBER}|"
    r"dsid|(mc)?channelnumber"
)
_HEADER = re.compile(r"^(?i:event_?(info|aux|header)[a-z]*[._]+)|^f(?=[A-Z])")
_BOOKKEEPING = re.compile(
    rf"(random)?(run|subrun|lumi(nosity)?(block|section|sec)?|ls|lbn|entry|row|index|idx|id|fold|dsid){_NUMBER}|"
    rf"(bunchcrossing|bcid|orbit|experiment|production){_NUMBER}|(fill|exp|channel|sample|dataset|process|file|job)"
    r"(number|num|id|index|idx)|unnamed\d+|indexlevel\d+|rdfentry|(event|evt|entry)(index|idx)|"
    r"timestamp(nsoffset)?|prwhash|muhash|kaggleset|isdata|isrealdata|l1(reco|simulation)step|"  # ATLAS, CMS
    r"ncandidates?|totcandidates|eventinsequence|gps(time|second)|(odin|l0du|hlt\d?)tck|polarity|"  # LHCb
    r"(bc|bunchcrossing)type|productionidentifier|eventtimeseconds.*|evid(ext|long)"  # and Belle II, ALICE
)
_BOOKKEEPING_AS_SPELT = re.compile(r"__[A-Za-z]+__|fIndex[A-Z]\w*")

# These match whole words, or runs of them, joined by "_".
_TRUTH = re.compile(
    r"(?<![a-z])("
    r"gen|generator|generated|truth[a-z]*|true[a-z]*|mc(?!_tune|_t$)|(?<!^el_)lhe|sim(?=_)|m_cflag|bkg_?cat|(?!^label$)label|barcode|pt_?hat|"
    r"(hadron|parton|jet)_?flav(ou?r)?|^flavou?r$|parton|htxs|"
    r"^pileup_(n_pu|g?pudensity|sum_[el]oot)|n_[bc]_hadrons|^is_([bcgs]|bb|uds?)$|is_qcd|"  # CMS
    r"ghosts?_([bc]_hadrons?|taus?|t_quarks?|[hwz]_bosons?)|is_(hs|pu|fake|q_mis_id)|^(lep|el|mu|ph)_origin$|"
    r"hf_(simple_)?classification|heavy_flavor_filter|iff_?(class|type)|eg_mother|"  # ATLAS
    r"is_?((primary|extended)_)?signal(?!_(region|lep|jet|mu|el|ph|tau))[a-z]*|is_?(sig|bkg|background)|"
    r"is_?(not_?)?continuum[a-z]*|is_misidentified|is_wrong_charge|clone_track|"  # Belle II
    r"is_(charged|unmixed)_b_event|is_bb_crossfeed|has_ancestor|decay_hash|is_right_(category|track)|"
    r"is_related_rest_of_event|mostcommon_b_tag|"
    r"^(a_)?(b|bplus|bminus|bbar|d|dplus|dminus|dbar|dstplus|dstminus|dsplus|dsminus)_mode$|"
    r"is_candidate_swapped|is_(non_?)?prompt|is_physical_primary|pdg_code|mother_?pdg|pdg_mother|^cand_type$|"  # ALICE
    r"^f_(origin|is_reco|pd_gcode)$|mother_part"
    r")(?![a-z])"
)
_TRUTH_START = re.compile(
    r"(?i:gen(?!der|us|eral|re|eric|uine)|truth|lhe(?!lec))|"
    r"(mc|MC|Mc)(?!(?i:t(2|perp|corr)?(?![a-z])|or(r|$)|ol|hi|and|lus|[cs](?![a-z])|\d+tune))"  # not masses such as mct
)
_WEIGHT = re.compile(
    r"weight(?!ed)|(?<![a-z])(wgt|wght|(evt|event)_?wt?|sw|scale_[fp]b)(?![a-z])|^wt?$|"
    r"^wt?_(pu|pileup|sig|bkg|tot(al)?|lumi|event|evt|nom(inal)?|norm|xsec)$"
)
_MEASURED_WEIGHT = re.compile(r"puppi_?weight|tag_weight_bin|flavou?r_weight|^mem_weight")
_SAME_FLAVOUR = re.compile(r"(is|n|m|mll|m_ll|d_?r|d_?phi|d_?eta)_sf(_pairs?)?")
_CORRECTION = re.compile(
    r"(?<![a-z])((lep|btag|pu|trig)?sf(s|id|iso)?|scale_?factors?|x_?sec(t|tion)?|cross_?section|k_?fac(tor)?|"
    r"(filt(er)?|trig(ger)?|pid)_?eff(iciency)?|pid_?calib[a-z]*|prescale|prefir(e|ing)|sum_?w|"
    r"^(num_events|xs|scale_nom)$|events_weighted)(?![a-z])"
)
_LIKELIHOOD_OF_YIELD = re.compile(r"(?i:n_?(sig|bkg|bg|back|comb).*|.*yield.*)")


def _letters(name: str) -> str:
    """Drop case, punctuation, and the start of `EventInfoAux.runNumber` or of ALICE's `fRunNumber`."""
    return re.sub(r"[\W_]", "", _HEADER.sub("", name).lower())


def _words(name: str) -> str:
    """Split at punctuation, digits and capitals.

    >>> _words("B0_nMCMatches")
    'b_n_mc_matches'
    """
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()


def is_weight(name: str) -> bool:
    words = _words(name)
    is_boson_or_variable = words in ("w", "wt") and name != words  # W, w1
    is_named = _WEIGHT.search(words) or re.search("weight(?!ed)", name.lower())
    return bool(is_named) and not (is_boson_or_variable or _MEASURED_WEIGHT.search(words))


def is_correction(name: str) -> bool:
    words = _words(name)
    return bool(_CORRECTION.search(words)) and not _SAME_FLAVOUR.fullmatch(words)


def is_splot_likelihood(name: str, columns: Collection[str]) -> bool:
    """RooStats' SPlot writes `L_YIELD` beside each `YIELD_sw`."""
    return name.startswith("L_") and (f"{name[2:]}_sw" in columns or bool(_LIKELIHOOD_OF_YIELD.fullmatch(name[2:])))


def is_truth(name: str) -> bool:
    return bool(_TRUTH.search(_words(name)) or _TRUTH_START.match(name))


def event_id_rank(name: str) -> int | None:
    """Return how plainly the name is that of an event number, 0 being the plainest; None if it is not."""
    return _EVENT_IDS.index(letters) if (letters := _letters(name)) in _EVENT_IDS else None


def is_bookkeeping(name: str) -> bool:
    is_listed = _BOOKKEEPING.fullmatch(_letters(name)) or _BOOKKEEPING_AS_SPELT.fullmatch(name)
    return bool(is_listed) or event_id_rank(name) is not None


def restarts_event_numbers(name: str) -> bool:
    return bool(_SERIES.fullmatch(_letters(name)))


def what_it_numbers(name: str) -> str | None:
    """Return the same word for all spellings of one of the numbers that identify an event.

    >>> what_it_numbers("RUNNUMBER"), what_it_numbers("__run__"), what_it_numbers("run_length")
    ('run', 'run', None)
    """
    letters = _letters(name)
    counted = (what for what, pattern in _COUNTERS.items() if re.fullmatch(pattern, letters))
    return next(counted, letters if letters in _COLLISIONS else None)
