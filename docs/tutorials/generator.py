"""Trains a GAN on a calorimeter's response, and asks it for a beam energy of our choice."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import heplearn as hl

rng = np.random.default_rng(0)


def full_simulation(beam: np.ndarray) -> pd.DataFrame:
    depth = rng.gamma(4, 0.25, len(beam)) * np.log(beam)
    leak = beam * np.clip(0.08 * (depth - 4), 0, 0.6)  # exactly 0 for showers that end in time
    return pd.DataFrame({"seen": rng.normal(beam - leak, 0.3 * np.sqrt(beam)), "depth": depth, "leak": leak})


beam = rng.uniform(10, 100, 8000)
gan = hl.GAN(steps=3000, hidden=(64, 64), random_state=0).fit(full_simulation(beam), beam)

wanted = np.full(3000, 60.0)
samples = {"Full simulation": full_simulation(wanted), "GAN": gan.sample(y=wanted, random_state=0)}
figure, axes = plt.subplots(1, 2, figsize=(8, 3.2), sharex=True, sharey=True, layout="constrained")
for ax, (name, events) in zip(axes, samples.items(), strict=True):
    ax.plot(events.depth, events.seen, ".", markersize=2)
    ax.set(title=f"{name}: {np.mean(events.leak == 0):.0%} contained", xlabel="Depth", ylabel="Energy seen at 60 GeV")
figure.savefig("generator.png", dpi=80)
