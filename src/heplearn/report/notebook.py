"""A run as a notebook shows it."""

from typing import Any

from heplearn.report.page import environment
from heplearn.report.words import Table, figure

_KEYS = {"auc": "Test AUC", "accuracy": "Accuracy", "skill": "Skill", "rmse": "RMSE", "r2": "R²"}


def run_html(metrics: dict[str, Any]) -> str:
    tests = {name: own["test"] for name, own in metrics.get("models", {}).items() if "test" in own}
    keys = [key for key in _KEYS if tests and all(test.get(key) is not None for test in tests.values())]
    rows = [[name, *(figure(test, key) for key in keys)] for name, test in tests.items()]
    table = Table("", ["Model", *map(_KEYS.__getitem__, keys)], rows, marked=metrics["best"])
    return environment().get_template("notebook.html").render(metrics=metrics, table=table)
