"""Tells heplearn's estimators from subclasses that change them, and plain options from those that hold code."""

from typing import Any

import numpy as np

from heplearn.sections import Section

# A study fits through `learn` and scores through programs, so it would bypass other versions of these.
_BYPASSED = {"fit", "_fit", "_validate", "_as_data", "_outputs", "predict", "predict_proba", "decision_function"}


def library_class(model: object) -> type | None:
    """Return the nearest of a model's classes that is heplearn's."""
    return next((kind for kind in type(model).__mro__ if kind.__module__.startswith("heplearn.")), None)


def changes(model: Any) -> set[str]:
    """Name the methods that a subclass of heplearn's estimators overrides, and the options that it adds."""
    base: Any = library_class(model)
    if base in (None, type(model)):
        return set()
    added = set(model.get_params(deep=False)).difference(known := base().get_params(deep=False))
    defined = {name for kind in type(model).__mro__ if kind not in base.__mro__ for name in vars(kind)}
    inherited = {name for kind in base.__mro__ for name in vars(kind)}.difference(known)
    # scikit-learn gives every subclass its own `set_fit_request` and the like.
    return added | {name for name in defined & inherited if not name.endswith(("__", "_request"))}


def bypassed_changes(model: Any) -> set[str]:
    return changes(model) & _BYPASSED


def _as_plain_data(value: Any) -> Any:
    """Return settings as data whose text says all about them. Raise `LookupError` if they hold code.

    What a function, a network or a subclass does cannot be read from it, so no result of one is reused.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, np.ndarray | np.generic):
        return _as_plain_data(value.tolist())
    if isinstance(value, dict | Section):
        return sorted((name, _as_plain_data(entry)) for name, entry in dict(value).items())
    if isinstance(value, list | tuple):
        return [_as_plain_data(entry) for entry in value]
    if hasattr(value, "get_params") and (base := library_class(value)) and not changes(value):
        return base.__name__, _as_plain_data(value.get_params(deep=False))
    raise LookupError(type(value).__name__)


def described(*settings: Any) -> str | None:
    """Return a text that changes with any of the settings, or None if there can be none."""
    try:
        return repr(_as_plain_data(settings))
    except LookupError:
        return None
