"""Machine learning for particle physics: event files in, compared models and a report out."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Each name is imported on first use, so that the command line starts at once.
_HOMES = {
    "InputError": "errors",
    "set_threads": "resources",
    "data_parallel": "learn.devices",
    "read": "api.verbs",
    "train": "api.verbs",
    "load": "api.run",
    "plots": "api.run",
    "reweight": "api.verbs",
    "import_tmva": "api.verbs",
    "Run": "api.run",
    "explore": "api.verbs",
    "bias_variance": "models.resampling",
    "PCA": "models.pca",
    "Perceptron": "models.perceptron",
    "LinearClassifier": "models.linear",
    "FisherDiscriminant": "models.fisher",
    "LinearRegression": "models.linear",
    "TreesClassifier": "models.trees",
    "TreesRegressor": "models.trees",
    "MLPClassifier": "models.mlp",
    "MLPRegressor": "models.mlp",
    "BlendClassifier": "models.blend",
    "BlendRegressor": "models.blend",
    "CNNClassifier": "models.cnn",
    "CNNRegressor": "models.cnn",
    "GNNClassifier": "models.gnn",
    "GNNRegressor": "models.gnn",
    "GAN": "models.gan",
    "Agent": "api.agent",
    "Graph": "events.graphs",
    "CutsClassifier": "models.cuts",
    "LikelihoodClassifier": "models.likelihood",
    "Reweighter": "models.reweighter",
}
__all__ = [*_HOMES, "metrics"]


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("heplearn.metrics")
    if name in _HOMES:
        return getattr(import_module(f"heplearn.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'heplearn' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
