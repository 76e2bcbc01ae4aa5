"""From ntuples to an expected limit on a cross section. It needs pyhf."""

import json
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pyhf

import heplearn as hl
from heplearn.demo import write_demo

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    write_demo(folder)  # what `heplearn demo` writes
    hl.train(folder / "analysis.yaml", folder / "run")
    workspace = pyhf.Workspace(json.loads((folder / "run" / "fit" / "workspace.json").read_text()))

model, strengths = workspace.model(), np.linspace(0.1, 1.3, 7)
# While the analysis is blind, the signal region holds the expected background, so only expected limits mean anything.
bands = np.array(
    [pyhf.infer.hypotest(mu, workspace.data(model), model, return_expected_set=True)[1] for mu in strengths]
).T
limit = 0.42 * np.interp(-np.log(0.05), -np.log(bands[2]), strengths)
print(f"Expected limit at 95 % CL: {limit:.2f} fb")

figure, ax = plt.subplots(figsize=(5, 3.4), layout="constrained")
ax.fill_between(0.42 * strengths, bands[0], bands[4], color="gold", label="± 2 σ")
ax.fill_between(0.42 * strengths, bands[1], bands[3], color="limegreen", label="± 1 σ")
ax.plot(0.42 * strengths, bands[2], "k--", label=f"Expected: {limit:.2f} fb")
ax.axhline(0.05, color="red", linewidth=0.8)
ax.set(xlabel="Cross section / fb", ylabel="CLs", yscale="log", ylim=(1e-3, 1))
ax.legend()
figure.savefig("limit.png", dpi=80)
