"""A simulated search for a 750 GeV resonance that decays to two photons, over a falling background."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from heplearn.events.write import write_table

MASS = 750.0
_LOWEST_MASS = 400.0
_MOST_ETA = 2.5

STUDY = """\
# A search for a 750 GeV resonance in simulated diphoton events. Paths are relative to this file.
samples:
  # An event counts as weight x scale; here the scales give the yields expected in the data.
  - {name: resonance, label: signal, files: signal.root, tree: Events, weight: genWeight, scale: 0.004}
  - {name: continuum, label: background, files: continuum.root, tree: Events, weight: genWeight, scale: 0.3}
  - {name: fakes, label: background, files: fakes.root, tree: Events, weight: genWeight, scale: 0.15}

# Expressions take ROOT or Python spellings.
cut: "Photon_pt[1] > 40 && mass > 500"

# Momenta are divided by the mass, which keeps a cut on the score from faking much of a peak in it.
features:
  - {lead_pt_over_mass: "Photon_pt[0] / mass"}
  - {second_pt_over_mass: "Photon_pt[1] / mass"}
  - {delta_eta: "abs(Photon_eta[0] - Photon_eta[1])"}
  - {delta_phi: "abs(deltaPhi(Photon_phi[0], Photon_phi[1]))"}
  - {worst_isolation: "Max$(Photon_iso)"}
  - {jets: "Sum$(Jet_pt > 30)"}
  - {lead_jet_pt: "Jet_pt[0]"}  # missing if there is no jet, which the models learn from
  - {jet_gap: "abs(Jet_eta[0] - Jet_eta[1])"}
  - MET_pt

spectators: [mass]  # stored with the scores, never trained on

# Each event is scored by the one model in five that never saw it, here and in `heplearn apply`.
event_id: event
split: {folds: 5}

# Without `models`, a study trains the first four. `flat` gives up some power, and in return a cut on
# its score leaves the shape of the background's mass as it is.
models:
  fisher: {type: fisher}
  trees: {type: trees}
  mlp: {type: mlp}
  blend: {type: blend}
  # flat: {type: trees, decorrelate: mass}

significance: {uncertainty: 0.05}  # of the background, for the best cut
seed: 0
"""

FILES = {"signal": 12_000, "continuum": 30_000, "fakes": 12_000}


def write_demo(folder: Path) -> None:
    for number, (process, count) in enumerate(FILES.items()):
        events = simulate(process, count, np.random.default_rng(number))
        write_table(folder / f"{process}.root", [events], "Events")
    (folder / "study.yaml").write_text(STUDY, encoding="utf-8")


def simulate(process: str, count: int, rng: np.random.Generator) -> dict[str, Any]:
    """Two photons that recoil against the jets, as a detector would measure them."""
    jets = _jets(process, count, rng)
    recoil = -ak.to_numpy(ak.sum(jets.pt * np.exp(1j * jets.phi), axis=1))
    recoil += rng.normal(0, 20, count) + 1j * rng.normal(0, 20, count)  # radiation too soft to form jets
    if process == "signal":
        mass = np.abs(MASS + 4 * rng.standard_cauchy(count)).clip(_LOWEST_MASS, 2 * MASS)
        cos_theta = rng.uniform(-1, 1, count)  # a scalar decays evenly in all directions
    else:
        mass = _LOWEST_MASS * (1 + rng.pareto(3.5, count))
        cos_theta = np.tanh(rng.uniform(-2, 2, count))  # t-channel exchange favours the beam line
    pt, eta, phi = _decay(mass, cos_theta, recoil, rng)
    measured = pt * (1 + rng.normal(0, np.hypot(0.1 / np.sqrt(pt), 0.01)))
    isolation = rng.exponential(1.0, (count, 2))
    if process == "fakes":  # one photon is a jet with a leading neutral pion
        isolation[np.arange(count), rng.integers(2, size=count)] += rng.gamma(2, 1.5, count)
    order = np.argsort(-measured, axis=1)
    photons = {"pt": measured, "eta": eta, "phi": phi, "iso": isolation}
    activity = np.sqrt(measured.sum(axis=1) + ak.to_numpy(ak.sum(jets.pt, axis=1)))
    # A next-to-leading-order generator subtracts some events with hard radiation.
    is_negative = (process != "fakes") & (rng.random(count) < np.where(np.abs(recoil) > 60, 0.15, 0.04))
    columns = {
        "event": np.cumsum(rng.integers(1, 40, count)).astype(np.uint64) + np.uint64(2**33),
        "genWeight": np.where(is_negative, -1, 1).astype(np.float32),
        "mass": (mass * np.sqrt((measured / pt).prod(axis=1))).astype(np.float32),
        "MET_pt": rng.rayleigh(0.6 * activity).astype(np.float32),
        **{f"Photon_{name}": _lists(np.take_along_axis(values, order, axis=1)) for name, values in photons.items()},
        **{f"Jet_{name}": ak.values_astype(jets[name], np.float32) for name in jets.fields},
    }
    is_seen = (np.abs(eta) < _MOST_ETA).all(axis=1)
    return {name: values[is_seen] for name, values in columns.items()}


def _lists(values: Any) -> Any:
    return ak.from_regular(values.astype(np.float32))


def _jets(process: str, count: int, rng: np.random.Generator) -> Any:
    """Radiated jets, and two forward ones in the signal events that come from vector-boson fusion."""
    radiated = rng.poisson({"signal": 1.3, "continuum": 0.8, "fakes": 1.1}[process], count)
    tagged = 2 * ((process == "signal") & (rng.random(count) < 0.35))
    counts = radiated + tagged
    place = ak.to_numpy(ak.flatten(ak.local_index(ak.unflatten(np.zeros(counts.sum()), counts))))
    is_tag, total = place < np.repeat(tagged, counts), len(place)
    flat = {
        "pt": 20 + np.where(is_tag, rng.gamma(2, 40, total), rng.exponential(45 if process == "signal" else 32, total)),
        "eta": np.where(is_tag, (-1) ** place * rng.normal(2.8, 0.8, total), rng.normal(0, 1.7, total)).clip(-4.7, 4.7),
        "phi": rng.uniform(-np.pi, np.pi, total),
    }
    jets = ak.unflatten(ak.zip(flat), counts)
    return jets[ak.argsort(jets.pt, ascending=False)]


def _decay(mass: Any, cos_theta: Any, recoil: Any, rng: np.random.Generator) -> tuple[Any, Any, Any]:
    """Return pT, η and φ of two massless particles, boosted from the rest frame of their parent."""
    azimuth, sin_theta = rng.uniform(-np.pi, np.pi, len(mass)), np.sqrt(1 - cos_theta**2)
    direction = np.stack([sin_theta * np.cos(azimuth), sin_theta * np.sin(azimuth), cos_theta])
    rapidity, transverse_mass = rng.normal(0, 0.6, len(mass)), np.hypot(mass, np.abs(recoil))
    parent, energy = (
        np.stack([recoil.real, recoil.imag, transverse_mass * np.sinh(rapidity)]),
        transverse_mass * np.cosh(rapidity),
    )
    at_rest = direction * mass / 2
    first = at_rest + parent * (np.sum(parent * at_rest, axis=0) / (energy + mass) + mass / 2) / mass
    px, py, pz = np.stack([first, parent - first], axis=-1)
    return np.hypot(px, py), np.arcsinh(pz / np.hypot(px, py)), np.arctan2(py, px)
