"""Tells one photon from the two of a neutral pion, in calorimeter images made from lists of hits."""

import awkward as ak
import matplotlib.pyplot as plt
import numpy as np

import heplearn as hl

rng, count, hits = np.random.default_rng(0), 3000, 60
is_pion = rng.random(count) < 0.5
angle, side = rng.uniform(0, np.pi, (count, 1)), rng.choice([-1, 1], (count, hits))
place = rng.normal(0, 0.3, (2, count, 1)) + rng.normal(0, np.where(is_pion, 0.17, 0.25)[:, None], (2, count, hits))
place += 0.26 * is_pion[:, None] * side * np.stack([np.cos(angle), np.sin(angle)])  # as wide as a photon, overall
events = ak.Array({"eta": place[0], "phi": place[1], "energy": rng.gamma(3, size=(count, hits)), "pion": is_pion})

image = {"x": "eta", "y": "phi", "value": "energy", "bins": [16, 16], "range": [[-1.4, 1.4], [-1.4, 1.4]]}
models = {"cnn": {"channels": [16, 32], "flips": "both", "shift": 1, "epochs": 25}}
run = hl.train({"samples": events, "label": "pion", "image": image, "models": models})

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
for ax, name, event in zip(axes, ("Photon", "Pion"), (events[~is_pion][0], events[is_pion][0]), strict=False):
    ax.hist2d(
        *(np.asarray(event[key]) for key in ("eta", "phi")),
        bins=16,
        range=image["range"],
        weights=np.asarray(event.energy),
    )
    ax.set_title(name)
test = run.scores.query("part == 'test'")
axes[2].plot(*hl.metrics.roc_curve(test.label, test.cnn).efficiencies[::-1])
axes[2].set(xlabel="Photons mistaken", ylabel="Pions found")
figure.savefig("showers.png", dpi=80)
