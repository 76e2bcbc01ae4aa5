"""The tests behind a study's verdict, on toys where nothing is amiss.

An entry of `ALARMS` takes a scenario and a random generator, and returns, by name, whether each alarm was raised.
"""

import numpy as np
import pandas as pd

from toys.figures import ROWS, SHIFT, simulated, train
from toys.scenarios import shared, unit


def _said(run):
    return " ".join(run.metrics["verdict"])


def of_sound_search(draw, rng):
    """The data is background, and the spectator is independent of the feature."""
    samples = [
        simulated("signal", draw, rng, ROWS, SHIFT, 30, label="signal"),
        simulated("background", draw, rng, 2 * ROWS, 0, 1000, label="background"),
    ]
    # Data has no weights, but it has as many rows an event as its simulation.
    data = shared(rng, 5 * rng.poisson(200)) if draw is shared else unit(rng, rng.poisson(1000))
    samples.append({"role": "data", "files": pd.DataFrame({"x": data.x[:, 0], "event": data.event})})
    for sample in samples:
        event = sample["files"].event
        sample["files"]["m"] = rng.random(event.max() + 1)[event]
    run = train(samples, features=["x"], spectators=["m"], regions={"cr": {"cut": "m < 0.7", "control": True}})
    said = _said(run)
    return {
        "excess or deficit of data": "data shows" in said,
        "shape of data": "shape of its score" in said,
        "fake peak": "fake a peak" in said,
        "overtraining": run.metrics["models"]["fisher"]["overtraining"]["verdict"] != "none",
    }


def of_noise(draw, rng):
    samples = [simulated(label, draw, rng, ROWS, 0, 100, label=label) for label in ("signal", "background")]
    return {"better than guessing": not _said(train(samples)).startswith("Use none")}


ALARMS = {"sound search": of_sound_search, "noise": of_noise}


def rates(toy, draw, count, seed=0):
    """Return the share of toys that raise each alarm."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame([toy(draw, rng) for _ in range(count)]).mean().to_dict()
