"""Which columns name events, tell the truth or weigh; and whether files hold the events that they should."""

import numpy as np
import pandas as pd
import pytest
import uproot
from conftest import gaussians, study
from numpy.testing import assert_allclose, assert_array_equal

import heplearn as hl
from heplearn.events.formats import open_sources
from heplearn.study.columns import default_features

NO_FEATURES = {
    "Belle II": """__experiment__ __run__ __event__ __production__ __candidate__ __ncandidates__ __weight__
        __eventType__ isSignal B_isSignalAcceptMissingNeutrino isPrimarySignal isExtendedSignal isContinuumEvent
        isNotContinuumEvent mcErrors K_mcPDG D0_genMotherPDG nMCMatches pi_isMisidentified isWrongCharge
        isOrHasCloneTrack tauPlusMCMode BplusMode B0Mode isBBCrossfeed expNum generatorEventWeight qrMC
        aBplusMode aB0Mode""",
    "LHCb": """B_TRUEID B_TRUEP_E K_TRUEPT B_TRUETAU B_TRUEORIGINVERTEX_X K_MC_MOTHER_ID K_MC_GD_MOTHER_KEY B_BKGCAT
        nCandidate totCandidates EventInSequence GpsTime OdinTCK HLT1TCK BCID BCType RUNNUMBER EVENTNUMBER
        BUNCHCROSSING_ID Polarity K_PIDCalibEff""",
    "ALICE": """fFlagMcMatchRec fOriginMcRec fMCflag fIsCandidateSwapped fIsPhysicalPrimary fPdgCode fGenPt fRunNumber
        fGlobalBC fIndexCollisions fIndexMcParticles fIsSignal cand_type ev_id run_number fPDGcode fIsReco
        fPtBhadMotherPart fPdgBhadMotherPart""",
    "ATLAS": """mcChannelNumber channelNumber RandomRunNumber weight_mc mcWeight scaleFactor_PILEUP XSection SumWeights
        filteff kfac num_events sum_of_weights jet_HadronConeExclTruthLabelID el_truthType el_IFFClass GenFiltHT
        HF_SimpleClassification EventInfoAux.eventNumber EventInfoAux.timeStamp EventInfoAuxDyn.PRWHash isMC
        GhostTausFinalCount jet_nGhosts_bHadron jet_isHS jet_isPU lep_origin lep_isQMisID lepSFIDTight scale_nom
        totalEventsWeighted XS""",
    "CMS": """genWeight Generator_x1 LHE_HT HTXS_Higgs_pt Pileup_nPU Pileup_nTrueInt Pileup_pudensity Pileup_sumEOOT
        Jet_hadronFlavour Jet_partonFlavour FatJet_nBHadrons Muon_genPartFlav nGenJet genTtbarId luminosityBlock
        bunchCrossing orbitNumber L1PreFiringWeight_Nom btagSF Jet.Flavor isB isC isUDS isG fj_isQCD""",
    "RooStats": "nsig_sw L_nsig nbkg_sw L_nbkg N_Bs_sw L_N_Bs L_sig_yield sWeight sw_sig",
}
FEATURES = """m_ct mct mcT mCT MCT mct2 mcorr B_MCORR mCorr mcoll mchi2 SV_mass SV_dlenSig L_xy L_PT L_M L_sig
    nSigmaTPC nsig_tof fTPCSignal fTPCNSigmaPi K_MC15TuneV1_ProbNNk MC12TuneV2_ProbNNpi run_length running_mass
    rung generic_score genuine_hits lep_flavour sameFlavour isSF nSFOS W w_pt W_mass w1 Mbc deltaE cosTBTO R2 kaonID
    B_ID Muon_pdgId Jet_jetId Jet_btagDeepFlavB PV_npvs nTracks weightedAverageECLTime puppiWeight jet_tagWeightBin
    extraInfo_SignalProbability Tau_decayMode isSignalRegion similarity swap_mass event_shape B_OWNPV_CHI2 channel
    Tau_photonsOutsideSignalCone fCandidateSelFlag fIsEventReject fCpa fM fCt pileup_density lumen nEvents_vtx
    nSF n_SF mll_SF m_SF dR_SF mcor el_LHE LHElectron MEM_weight jet_isBTagged isBarrel K_ProbNNghost origin_z Xs_M
    fNSigTpcPi0"""


@pytest.mark.parametrize("experiment", NO_FEATURES)
def test_the_experiments_conventions_are_known(experiment):
    names = [*FEATURES.split(), *NO_FEATURES[experiment].split()]
    sources = open_sources({name: np.ones(2) for name in names})
    assert default_features(sources, {}, [])[0] == FEATURES.split()


@pytest.mark.parametrize("name", ["nsig_sw", "scale1fb", "evt_scale1fb", "w_total", "w_lumi", "wEvent"])
def test_a_forgotten_weight_is_asked_for(name):
    with pytest.raises(hl.InputError, match=f"weight: {name}"):
        study(gaussians(100).assign(**{name: 1.0}))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("event", float),
        ("event", np.float32),
        ("eventNumber", str),
        ("__event__", int),
        ("EVENTNUMBER", int),
        ("fGlobalBC", np.uint64),
        ("ev_id", int),
        ("EventInfoAux.eventNumber", int),
    ],
)
def test_ids_are_found_however_they_are_saved(name, kind):
    ids = 1001 + 3 * np.arange(300)
    frame = gaussians(300).assign(**{name: ids.astype(kind)})
    run = study(frame)
    assert_array_equal(run.scores.fold, ids % 5)
    assert_allclose(run.predict(frame).score, run.scores.fisher)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_ids_that_have_lost_digits_stop_the_study(kind):
    ids = (10**9 + 1001 * np.arange(300)).astype(np.float32).astype(kind)
    with pytest.raises(hl.InputError, match="event id 'event'"):
        study(gaussians(300).assign(event=ids))


@pytest.mark.parametrize("values", [np.linspace(0, 1, 300), np.tile(["a", "b"], 150)])
def test_a_column_that_holds_no_whole_numbers_is_no_id(values):
    assert "part" in study(gaussians(300).assign(event=values)).scores


@pytest.mark.parametrize(
    ("ours", "theirs", "kind"),
    [
        ("event", "Event", int),
        ("event", "eventNumber", float),
        ("EVENTNUMBER", "__event__", str),
        ("eventNumber", "evt", np.float32),
        ("run", "runNumber", int),
        ("luminosityBlock", "lumiBlock", int),
    ],
)
def test_a_friend_must_line_up_however_its_numbers_are_spelt(ours, theirs, kind, tmp_path):
    frame, numbers = gaussians(300), 2**24 + np.arange(300)
    frame.drop(columns="x1").assign(**{ours: numbers}).to_parquet(tmp_path / "main.parquet")
    friend = pd.DataFrame({"x1": frame.x1, theirs: numbers.astype(kind)})
    samples = [{"files": tmp_path / "main.parquet", "friends": str(tmp_path / "friend.parquet")}]
    friend.to_parquet(tmp_path / "friend.parquet")
    assert study(None, samples=samples).features == ["x0", "x1"]
    friend[::-1].to_parquet(tmp_path / "friend.parquet", index=False)
    with pytest.raises(hl.InputError, match=f"do not line up: at entry 0, {ours} is"):
        study(None, samples=samples)


def yields(background, **keys):
    signal = {"label": "signal", "files": gaussians(100).drop(columns="label"), "xsec": 1, "sum_weights": 100}
    run = study(None, samples=[signal, {"label": "background", **background}], lumi=10, features=["x0"], **keys)
    return [sample["sum_weights"] for sample in run.metrics["samples"].values()]


def test_with_a_luminosity_every_sample_says_how_it_is_normalised():
    background = {"files": gaussians(200, seed=1), "scale": 1.5}
    with pytest.raises(hl.InputError, match=r"'background' has no `xsec`.*normalised: true"):
        yields(background)
    assert_allclose(yields(background | {"normalised": True}), [10, 300])


def one_row(**columns):
    return {name: np.array([value]) for name, value in columns.items()}


LEDGERS = {
    "Runs": lambda n: {"Runs": one_row(genEventCount=n, genEventSumw=2.5 * n)},
    "Runs with no count": lambda n: {"Runs": one_row(genEventSumw=2.5 * n)},
    "sumWeights": lambda n: {"sumWeights": one_row(totalEvents=n, totalEventsWeighted=2.5 * n)},
    "cut flow": lambda n: {"cutflow": (np.array([n, 200.0, 50.0]), np.arange(4.0))},
    "weighted cut flow": lambda n: {"h_cutFlow": (2.5 * np.array([n + (n > 200), 200.0]), np.arange(3.0))},
    "bookkeeper": lambda n: {"CutBookkeeper_410470_284500_NOSYS": (n * np.array([1, 2.5, 6.25]), np.arange(4.0))},
    "column": lambda n: {},
}


@pytest.mark.parametrize("text", ["genWeight", "Events:genWeight"])
@pytest.mark.parametrize("ledger", LEDGERS)
def test_weights_are_not_summed_over_a_skim(ledger, text, tmp_path):
    def write(generated):
        events = {"x0": gaussians(200, seed=1).x0.to_numpy(), "genWeight": np.full(200, 2.5)}
        with uproot.recreate(path := tmp_path / f"{generated}.root") as file:
            file["Events"] = events | ({"SumWeights": np.full(200, 2.5 * generated)} if ledger == "column" else {})
            for name, content in LEDGERS[ledger](generated).items():
                file[name] = content
        return {"files": f"{path}:Events", "weight": "genWeight", "xsec": 3, "sum_weights": text}

    assert_allclose(yields(write(200)), [10, 30])
    with pytest.raises(hl.InputError, match="is a skim"):
        yields(write(10_000))
