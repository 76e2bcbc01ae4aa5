"""Which of a model's options to search, over what values, and for how long."""

import math
from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from heplearn.errors import InputError, needs_extra
from heplearn.models.options import checked_options
from heplearn.sections import Section, validated

MOST_TRIALS = 10_000
_DEFAULT_TRIALS = 40
# With another value of one of these, a model estimates something else, or its loss has another scale.
_NEVER_TUNED = ("loss", "quantile", "huber_width", "weight_meaning", "level", "categories")
SET_BY_THE_STUDY = {"balance": "balance", "validation": "split"}


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.low < self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`")
        return self


class Search(Section):
    """`space` gives each option a range or a list of values. Lists alone, with no budget, are a grid."""

    trials: Annotated[int, Field(ge=1, le=MOST_TRIALS)] | None = None
    seconds: Annotated[float, Field(gt=0)] | None = None
    space: dict[str, Range | Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)

    @property
    def is_grid(self) -> bool:
        return not (self.trials or self.seconds)

    def written_out(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)


def _between(low: float, high: float, log: bool = True) -> Range:
    return Range(low=low, high=high, log=log)


_SPACES: dict[str, dict[str, Range | list[Any]]] = {
    "trees": {
        "learning_rate": _between(0.015, 0.15),
        "leaves": _between(4, 255),
        "min_leaf_events": _between(2, 300),
        "l2": _between(0.01, 100.0),
        "event_share": _between(0.5, 1.0, log=False),
        "feature_share": _between(0.3, 1.0, log=False),
    },
    "mlp": {
        "hidden": [(64, 64), (64, 64, 64), (128, 128), (128, 128, 128), (256, 256, 256)],
        "learning_rate": _between(0.001, 0.03),
        "weight_decay": _between(0.003, 1.0),
        "dropout": _between(0.01, 0.4, log=False),
    },
    "cnn": {"learning_rate": _between(0.0005, 0.01), "dropout": _between(0.01, 0.5, log=False), "residual": [0, 1]},
    "gnn": {"learning_rate": _between(0.001, 0.02), "width": [32, 64, 128], "rounds": [2, 3, 4]},
    "linear": {"l2": _between(0.01, 1000.0), "ridge": _between(0.001, 1000.0)},
    "fisher": {"shrinkage": _between(1e-6, 1.0)},
    "likelihood": {"whiten": [False, True], "smoothing": _between(0.2, 5.0)},
}


def split_search(kind: str, estimator: type, options: dict[str, Any]) -> tuple[dict[str, Any], Search | None]:
    """Take the search out of a model's options: `tune`, and any list of values where one value belongs."""
    given = options.get("tune")
    listed = {
        name: values for name, values in options.items() if name != "tune" and _is_choice(estimator, name, values)
    }
    fixed = {name: value for name, value in options.items() if name != "tune" and name not in listed}
    if given in (None, False) and not listed:
        return fixed, None
    search = validated(Search, {} if given in (None, False, True) else given, "tune")
    space = search.space | listed
    _refuse_untunable(kind, space)
    if search.is_grid and not (space and all(isinstance(values, list) for values in space.values())):
        search.trials = _DEFAULT_TRIALS
    if not search.is_grid and not search.space:
        space = {
            name: values
            for name, values in _SPACES.get(kind, {}).items()
            if name not in fixed and hasattr(estimator, name)
        } | space
    if not space:
        raise InputError("there is nothing to tune. Give `tune` a `space`.")
    search.space = {name: _checked(estimator, name, values) for name, values in space.items()}
    if search.is_grid and math.prod(len(v) for v in search.space.values() if isinstance(v, list)) > MOST_TRIALS:
        raise InputError(f"the grid has over {MOST_TRIALS:,} points. Give `tune: {{trials: N}}` to sample it.")
    load_optuna()
    return fixed, search


def refuse_shared_options(names: Collection[str]) -> None:
    for option, key in SET_BY_THE_STUDY.items():
        if option in names:
            raise InputError(f"in a study, all models share the top-level key `{key}`. Set it there.")


def _refuse_untunable(kind: str, space: dict[str, Range | list[Any]]) -> None:
    refuse_shared_options(space)
    if kind == "blend":
        raise InputError("a blend is not tuned. Tune its members.")
    for name, values in space.items():
        if name in _NEVER_TUNED:
            first, last = (values.low, values.high) if isinstance(values, Range) else (values[0], values[-1])
            loss = {"quantile": "loss: quantile, ", "huber_width": "loss: huber, "}.get(name, "")
            raise InputError(
                f"`{name}` changes what is estimated, so its values cannot be compared, and it is never tuned. "
                f"Give one value, or a model for each, as in `a: {{type: {kind}, {loss}{name}: {first}}}` and "
                f"`b: {{type: {kind}, {loss}{name}: {last}}}`."
            )


def _is_choice(estimator: type, name: str, values: Any) -> bool:
    try:
        checked_options(estimator, {name: values})
    except InputError:
        return isinstance(values, list) and len(values) > 1
    return False


def _checked(estimator: type, name: str, values: Range | list[Any]) -> Range | list[Any]:
    """Check every value, and give it the option's own type, which decides whether a range is of integers."""
    listed = [values.low, values.high] if isinstance(values, Range) else values
    typed = [checked_options(estimator, {name: value})[name] for value in listed]
    return Range(low=typed[0], high=typed[1], log=values.log) if isinstance(values, Range) else typed


def load_optuna() -> Any:
    with needs_extra("tune", "tuning"):
        import optuna
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    return optuna
