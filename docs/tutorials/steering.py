"""An agent learns to steer a beam from its rewards alone."""

import gymnasium
import matplotlib.pyplot as plt

import heplearn as hl

agent = hl.Agent(steps=80_000).fit("heplearn/BeamLine-v0")

line = gymnasium.make("heplearn/BeamLine-v0")
readings, info = line.reset(seed=3)
figure, ax = plt.subplots(figsize=(6, 3.2), layout="constrained")
ax.plot(readings, "o-", label=f"Uncorrected: {info['rms']:.2f} mm")
for _ in range(5):
    readings, _, _, _, info = line.step(agent.act(readings))
ax.plot(readings, "o-", label=f"Steered: {info['rms']:.2f} mm; least squares gives {info['best_rms']:.2f}")
ax.set(xlabel="Monitor", ylabel="Beam position / mm")
ax.legend()
figure.savefig("steering.png", dpi=80)
