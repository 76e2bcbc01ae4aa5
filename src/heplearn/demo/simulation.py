"""A simulated search for a 750 GeV resonance that decays to two photons, over a falling background."""

from typing import Any

import awkward as ak
import numpy as np

MASS = 750.0
_LOWEST_MASS = 400.0
_MOST_ETA = 2.5


def simulate(process: str, count: int, rng: np.random.Generator, is_data: bool = False) -> tuple[dict[str, Any], float]:
    """Two photons that recoil against the jets, as a detector would measure them; and the sum of all weights."""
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
    negative_share = (process != "fakes") * np.where(np.abs(recoil) > 60, 0.15, 0.04)
    is_negative = rng.random(count) < negative_share
    columns = {
        "event": np.cumsum(rng.integers(1, 40, count)).astype(np.uint64) + np.uint64(2**33),
        "genWeight": np.where(is_negative, -1, 1).astype(np.float32),
        "mass": (mass * np.sqrt((measured / pt).prod(axis=1))).astype(np.float32),
        "puWeight": rng.normal(1, 0.1, count).clip(0.5).astype(np.float32),
        "MET_pt": rng.rayleigh(0.6 * activity).astype(np.float32),
        **{f"Photon_{name}": _lists(np.take_along_axis(values, order, axis=1)) for name, values in photons.items()},
        **{f"Jet_{name}": ak.values_astype(jets[name], np.float32) for name in jets.fields},
    }
    # Systematic variations: more pile-up, which shows as isolation, and the scale of the jets' energy.
    for name, sign in (("Up", 1), ("Down", -1)):
        columns[f"puWeight{name}"] = columns["puWeight"] * (
            1 + sign * 0.03 * np.tanh(isolation.sum(axis=1) - 2)
        ).astype(np.float32)
        columns[f"Jet_pt_jes{name}"] = ak.values_astype(
            jets.pt * (1 + sign * (0.02 + 0.01 * abs(jets.eta))), np.float32
        )
    is_seen = (np.abs(eta) < _MOST_ETA).all(axis=1)
    if is_data:  # unweighted, at the density that the signed weights stand for
        is_seen &= rng.random(count) < 1 - 2 * negative_share
        columns = {name: values for name, values in columns.items() if "Weight" not in name and "jes" not in name}
    return {name: values[is_seen] for name, values in columns.items()}, float(np.sum(1 - 2 * is_negative))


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
