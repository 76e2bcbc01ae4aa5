"""The types of estimators' options, and the checks of what users pass."""

from functools import cache
from inspect import signature
from typing import Annotated, Any, Literal, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from sklearn.utils import check_array

from heplearn.arrays import Array
from heplearn.errors import InputError, suggest
from heplearn.models.subclasses import library_class

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]

Auto = Literal["auto"]
AUTO: Auto = "auto"
T = TypeVar("T")


def settled(option: T | Auto, default: T) -> T:
    """Return an option's value, or the default that stands behind "auto"."""
    return default if isinstance(option, str) and option == AUTO else option


def event_weights(sample_weight: ArrayLike | None, count: int) -> Array:
    if sample_weight is None:
        return np.ones(count)
    w: Array = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if w.shape != (count,):
        raise InputError(f"sample_weight has shape {w.shape}, but there are {count} events.")
    if not w.any():
        raise InputError("Every sample weight is zero; at least one must be non-zero.")
    return w


def checked_options(model: type, options: dict[str, Any]) -> dict[str, Any]:
    """Check options against the annotations of a model's fields, and return them in those types."""
    adapters, checked = _adapters(model), {}
    for name, value in options.items():
        if name not in adapters:
            raise InputError(f"there is no option {name!r}. {suggest(name, adapters)}")
        try:
            checked[name] = adapters[name].validate_python(value)
        except ValidationError as error:
            wanted = ", or ".join(dict.fromkeys(e["msg"].removeprefix("Input should be ") for e in error.errors()))
            raise InputError(f"option {name!r} is {value!r}, but should be {wanted}.") from None
    return checked


def given_options(model: Any) -> list[str]:
    """Name the options whose values differ from the defaults in heplearn's class."""
    base: Any = library_class(model)
    defaults = base().get_params(deep=False)
    return [name for name, default in defaults.items() if repr(getattr(model, name)) != repr(default)]


@cache
def _adapters(model: Any) -> dict[str, TypeAdapter[Any]]:
    hints, config = get_type_hints(model, include_extras=True), ConfigDict(arbitrary_types_allowed=True)
    names = signature(model).parameters  # a subclass may have its own, without annotations
    return {name: TypeAdapter(hints.get(name, Any), config=config) for name in names}
