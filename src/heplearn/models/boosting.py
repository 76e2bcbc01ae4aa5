"""What every use of LightGBM here has in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from heplearn.forest import join
from heplearn.forest.from_lightgbm import from_lightgbm
from heplearn.parallel import stop_if_cancelled, threads
from heplearn.program import Program, apply, inputs


def common_parameters(seed: int) -> dict[str, Any]:
    return {
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": threads(),
        "verbosity": -1,
    }


def watch_for_cancel(_: object) -> None:
    stop_if_cancelled()


def forest_program(boosters: Sequence[Any], features: int, outputs_each: int) -> Program:
    """Return the raw scores of the boosters, side by side, each up to its best round."""
    forests = [from_lightgbm(one.model_to_string(), outputs_each, i * outputs_each) for i, one in enumerate(boosters)]
    return Program.of(apply("forest", inputs(features).filled(np.float32("nan")), **join(forests).arrays()))
