"""Labels each hit of a tracker as part of a track or as noise, with a graph network."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import heplearn as hl

RADII = np.linspace(0.2, 1, 9)


def simulate(count: int, tracks: int = 4, noise: int = 12) -> ak.Array:
    """Circles from the origin cross nine layers. `track` is -1 for noise."""
    rng = np.random.default_rng(0)
    start, curvature = rng.uniform(-np.pi, np.pi, (count, tracks, 1)), rng.uniform(-0.6, 0.6, (count, tracks, 1))
    phi = (start + np.arcsin(curvature * RADII) + rng.normal(0, 0.003, (count, tracks, len(RADII)))).reshape(count, -1)
    phi = np.hstack([phi, rng.uniform(-np.pi, np.pi, (count, noise))])
    radius = np.hstack([np.tile(RADII, (count, tracks)), rng.choice(RADII, (count, noise))])
    track = np.tile(np.append(np.repeat(np.arange(tracks), len(RADII)), [-1] * noise), (count, 1))
    return ak.Array({"x": radius * np.cos(phi), "y": radius * np.sin(phi), "radius": radius, "track": track})


if __name__ == "__main__":
    events = simulate(401)
    config = {
        "samples": events[:400],
        "particles": {"features": ["x", "y", "radius"], "coordinates": ["x", "y"], "neighbours": 6},
        "level": "node",
        "label": "track >= 0",
        "models": {"gnn": {"width": 32, "epochs": 30}},
    }
    scores = hl.train(config).predict(events[400:]).score[0]

    figure, axes = plt.subplots(1, 2, figsize=(8, 3.6), layout="constrained")
    for ax, (title, colours) in zip(axes, {"Truth": events.track[400] >= 0, "Score": scores}.items(), strict=True):
        dots = ax.scatter(events.x[400], events.y[400], c=np.asarray(colours), cmap="coolwarm", vmin=0, vmax=1)
        ax.set(title=title, aspect="equal")
    figure.colorbar(dots, label="On a track")
    figure.savefig("tracks.png", dpi=80)
