"""What every use of LightGBM here has in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from heplearn.arrays import Array
from heplearn.forest import join
from heplearn.forest.from_lightgbm import from_lightgbm
from heplearn.models.problem import Part, Problem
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


def forest_program(models: Sequence[Sequence[str]], features: int, outputs_each: int) -> Program:
    """Return the raw scores of the models side by side. Each is the sum of its stages, given as LightGBM's text."""
    forests = [
        from_lightgbm(text, outputs_each, i * outputs_each) for i, stages in enumerate(models) for text in stages
    ]
    return Program.of(apply("forest", inputs(features).filled(np.float32("nan")), **join(forests).arrays()))


def dataset(problem: Problem, part: Part, target: int | None, parameters: dict[str, Any], reference: Any = None) -> Any:
    """Bin a part. For a problem with a stream, its training part only sets the bins, and the stream fills them."""
    import lightgbm as lgb

    def values(part: Part) -> Array:
        x = part.x.astype(np.float32, copy=False)
        return np.where(np.isinf(x), np.nan, x) if np.isinf(x).any() else x

    def labels(part: Part) -> Array:
        return (part.y if target is None else part.y[:, target]).astype(np.float32)

    binned = lgb.Dataset(values(part), labels(part), weight=part.w, reference=reference, params=parameters).construct()
    if not problem.stream or reference is not None:
        return binned
    y, w = zip(*((labels(own), own.w) for own in problem.stream.parts()), strict=True)
    parts = problem.stream.parts()

    class Piece(lgb.Sequence):
        """With bins to refer to, LightGBM asks for each piece once, whole and in order."""

        def __init__(self, size: int) -> None:
            self.batch_size = size

        def __len__(self) -> int:
            return self.batch_size

        def __getitem__(self, rows: Any) -> Array:
            assert rows == slice(0, self.batch_size)
            return values(next(parts))

    pieces: Any = [Piece(len(own)) for own in w]
    return lgb.Dataset(
        pieces, np.concatenate(y), weight=np.concatenate(w), reference=binned, params=parameters
    ).construct()
