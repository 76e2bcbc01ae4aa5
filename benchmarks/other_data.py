"""The default study's best model beside its members and beside tuned LightGBM, on other kinds of data."""

from pathlib import Path
from typing import Any

import lightgbm as lgb
import numpy as np
import optuna
import pandas as pd
from common import header, options, row, timed

import heplearn as hl

TRIALS = 15


def simulated(kind: str) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.normal(size={"linear": (1500, 40), "checkerboard": (20_000, 6), "rare": (40_000, 12)}[kind])
    logit = {
        "linear": lambda: x[:, :10].sum(axis=1) / 2,
        "checkerboard": lambda: 2 * np.sign(np.sin(3 * x[:, 0]) * np.sin(3 * x[:, 1])) + x[:, 2],
        "rare": lambda: x[:, 0] * x[:, 1] + np.abs(x[:, 2]) - 5,
    }[kind]()
    return pd.DataFrame(np.exp(x) if kind == "rare" else x).add_prefix("x").assign(y=logit > rng.logistic(size=len(x)))


def table(name: str, data: Path) -> pd.DataFrame:
    """Return features, and the label or target as `y`."""
    files = {"letter": "letter/letter.csv.gz", "housing": "california_housing/housing.csv.gz", "iris": "iris/iris.csv"}
    if name in files:
        return hl.read(data / files[name]).rename(
            columns=dict.fromkeys(["letter", "median_house_value", "species"], "y")
        )
    if name.startswith("categ"):
        sides = [hl.read(f"{data}/tmva/toy_sigbkg_{name}.root:Tree{side}").assign(y=side == "S") for side in "SB"]
        return pd.concat(sides, ignore_index=True)
    return simulated(name)


def tuned_lightgbm(events: pd.DataFrame, part: pd.Series, is_regression: bool) -> Any:
    """Search on the study's own validation events, and return predictions for its test events."""
    x, y = pd.get_dummies(events.drop(columns="y")).to_numpy(np.float32), events.y.to_numpy()
    y = y if is_regression else np.unique(y, return_inverse=True)[1]
    train, validation, test = ((part == name).to_numpy() for name in ("train", "validation", "test"))
    fits = []

    def loss(trial: optuna.Trial) -> float:
        model = (lgb.LGBMRegressor if is_regression else lgb.LGBMClassifier)(
            n_estimators=2000, subsample_freq=1, verbosity=-1,
            learning_rate=trial.suggest_float("rate", 0.03, 0.2, log=True),
            num_leaves=trial.suggest_int("leaves", 4, 128, log=True),
            min_child_samples=trial.suggest_int("child", 2, min(100, train.sum() // 5), log=True),
            subsample=trial.suggest_float("events", 0.5, 1), colsample_bytree=trial.suggest_float("features", 0.5, 1),
            reg_lambda=trial.suggest_float("l2", 0.001, 30, log=True),
        )  # fmt: skip
        stop = [lgb.early_stopping(30, verbose=False)]
        model.fit(x[train], y[train], eval_X=x[validation], eval_y=y[validation], callbacks=stop)
        fits.append((*model.best_score_["valid_0"].values(), len(fits), model))
        return fits[-1][0]

    optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, n_startup_trials=6)).optimize(loss, TRIALS)
    best = min(fits)[-1]
    if is_regression:
        return hl.metrics.rmse(y[test], best.predict(x[test])).value
    p, codes = best.predict_proba(x[test]), np.searchsorted(best.classes_, y[test])
    return hl.metrics.auc(codes, p[:, 1]) if p.shape[1] == 2 else hl.metrics.accuracy(codes, p.argmax(axis=1)).value


if __name__ == "__main__":
    settings = options(__doc__)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    header(
        "Data",
        "Figure",
        "Best",
        "Its figure",
        "Error",
        "Linear",
        "trees",
        "mlp",
        "Tuned LightGBM",
        "Seconds",
        "Its seconds",
    )
    for name in settings.only or (
        "letter",
        "housing",
        "iris",
        "categ_offset",
        "categ_varoff",
        "linear",
        "checkerboard",
        "rare",
    ):
        events = table(name, settings.data)
        config = {"samples": events, "target" if name == "housing" else "label": "y"}
        seconds, run = timed(lambda c=config: hl.train(c, verbose=False))
        key = {"housing": "rmse", "letter": "accuracy", "iris": "accuracy"}.get(name, "auc")
        tests = {model: figures["test"] for model, figures in run.metrics["models"].items()}
        peer = timed(lambda e=events, r=run, k=key: tuned_lightgbm(e, r.scores.part, k == "rmse"))
        members = [tests[model][key] for model in run.models[:3]]
        row(
            [
                name,
                key,
                run.best,
                tests[run.best][key],
                tests[run.best][f"{key}_error"],
                *members,
                peer[1],
                seconds,
                peer[0],
            ]
        )
