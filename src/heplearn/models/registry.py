"""The estimator behind each model type of a config."""

from typing import Any

import heplearn
from heplearn.errors import InputError, suggest
from heplearn.models.subclasses import library_class

# Type: the public names of its classifier and of its regressor.
_TYPES: dict[str, tuple[str | None, str | None]] = {
    "fisher": ("FisherDiscriminant", None),
    "perceptron": ("Perceptron", None),
    "linear": ("LinearClassifier", "LinearRegression"),
    "trees": ("TreesClassifier", "TreesRegressor"),
    "mlp": ("MLPClassifier", "MLPRegressor"),
    "blend": ("BlendClassifier", "BlendRegressor"),
    "cnn": ("CNNClassifier", "CNNRegressor"),
    "gnn": ("GNNClassifier", "GNNRegressor"),
    "cuts": ("CutsClassifier", None),
    "likelihood": ("LikelihoodClassifier", None),
}


# Event files come sorted by class, in mixed units, with classes that overlap.
CONFIG_DEFAULTS = {"perceptron": {"shuffle": True, "standardise": True, "average": True, "max_epochs": 20}}


def default_types(is_regression: bool) -> list[str]:
    return ["linear" if is_regression else "fisher", "trees", "mlp", "blend"]


def estimator_class(kind: str, is_regression: bool) -> Any:
    usable = [name for name, classes in _TYPES.items() if classes[is_regression]]
    if kind not in usable:
        task = "regression" if is_regression else "classification"
        raise InputError(f"there is no model type {kind!r} for {task}. {suggest(kind, usable)}")
    return getattr(heplearn, str(_TYPES[kind][is_regression]))


def type_of(model: object) -> str:
    """Return the type that a model's class is or derives from; for any other class, its name."""
    if base := library_class(model):
        for kind, names in _TYPES.items():
            if base.__name__ in names:
                return kind
    return type(model).__name__
