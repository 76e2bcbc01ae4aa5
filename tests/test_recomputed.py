"""Each number that a study prints follows from scores.parquet or the histograms by a few lines of NumPy.

A new kind of study joins `STUDIES`, and a new figure needs a recipe in `RECIPES`.
"""

import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
import uproot

import heplearn as hl


def events(count, shift, seed, **columns):
    rng = np.random.default_rng(seed)
    x = rng.normal(shift, 1, (2, count)).astype("f4")
    frame = pd.DataFrame({"x0": x[0], "x1": x[1], "m": rng.uniform(0, 100, count), "event": rng.permutation(count)})
    frame = frame.assign(w=rng.lognormal(0, 0.3, count) * rng.choice([1, -1], count, p=[0.95, 0.05]))
    return frame.assign(
        e=frame.x0 + rng.normal(size=count), angle=0.01 * frame.x1 + 0.01 * rng.normal(size=count), **columns
    )


SIGNAL = {"name": "H", "label": "signal", "files": events(2000, 1, 1), "scale": 0.02}
OTHER = {"name": "X", "label": "signal", "files": events(500, 0.5, 2), "scale": 3}
BACKGROUNDS = [
    {"name": "tt", "label": "background", "files": events(4000, 0, 3), "scale": 0.2},
    {"name": "qcd", "label": "background", "files": events(2000, -0.3, 4), "scale": 0.5},
]
DATA = {"role": "data", "files": pd.concat([events(750, 0, 5), events(950, -0.3, 6)])}
REGIONS = {"sr": "m > 50", "cr": {"cut": "m < 40", "control": True}}
QUANTILE = {"type": "trees", "loss": "quantile", "quantile": 0.8}

STUDIES = {
    "folds": {"samples": [SIGNAL, *BACKGROUNDS], "models": ["fisher", "trees"]},
    "test part": {"samples": [SIGNAL, *BACKGROUNDS], "event_id": None, "significance": {"uncertainty": 0.05}},
    "regions": {"samples": [SIGNAL, *BACKGROUNDS, DATA], "regions": REGIONS},
    "regions and a test part": {"samples": [SIGNAL, *BACKGROUNDS], "regions": REGIONS, "event_id": None},
    "several signals": {"samples": [SIGNAL, OTHER, *BACKGROUNDS], "regions": REGIONS},
    "three classes": {"samples": [one | {"label": one["name"]} for one in (SIGNAL, *BACKGROUNDS)]},
    "one target": {"samples": [{"files": SIGNAL["files"]}], "target": "e", "models": ["linear"]},
    "two targets": {"samples": [{"files": SIGNAL["files"]}], "target": ["e", "angle"], "models": ["linear"]},
    "quantile": {"samples": [{"files": SIGNAL["files"]}], "target": "e", "models": {"q": QUANTILE}},
}


def share_above(score, w, cuts):
    order = np.argsort(score)
    return 1 - np.append(0, np.cumsum(w[order]))[np.searchsorted(score[order], cuts)] / w.sum()


def auc(y, score, w):
    if score.ndim == 2:
        return np.mean([auc(y == k, score[:, k], w) for k in range(score.shape[1])])
    passing = [share_above(score[y == 1], w[y == 1], cuts) for cuts in (score[y == 0], np.nextafter(score[y == 0], 9))]
    return np.average(np.mean(passing, axis=0), weights=w[y == 0])


def read_off(y, score, w, fixed, level):
    """The other class's efficiency, at the first cut that keeps more than `level` of the class `fixed`."""
    cuts = np.unique(score)[::-1]
    kept, other = (share_above(score[y == k], w[y == k], cuts) for k in (fixed, 1 - fixed))
    last = np.argmax(kept > level)
    return np.interp(level, kept[last - 1 : last + 1], other[last - 1 : last + 1])


def predicted(score):
    return score.argmax(axis=1) if score.ndim == 2 else score > 0.5


def separation(y, score, w):
    s, b = (np.histogram(score[y == k], 40, (score.min(), score.max()), weights=w[y == k])[0].clip(0) for k in (1, 0))
    s, b = s / s.sum(), b / b.sum()
    return np.sum((s - b)[s + b > 0] ** 2 / (s + b)[s + b > 0]) / 2


def pinball(y, prediction, w):
    return np.average((y - prediction) * (0.8 - (y < prediction)), weights=w)


def r2(y, prediction, w):
    spread = np.average((y - np.average(y, axis=0, weights=w)) ** 2, axis=0, weights=w)
    return np.mean(1 - np.average((prediction - y) ** 2, axis=0, weights=w) / spread)


RECIPES = {
    "auc": auc,
    "accuracy": lambda y, s, w: np.average(predicted(s) == y, weights=w),
    "zero_one_loss": lambda y, s, w: np.average(predicted(s) != y, weights=w),
    "balanced_accuracy": lambda y, s, w: np.mean(
        [np.average(predicted(s)[y == k] == k, weights=w[y == k]) for k in set(y)]
    ),
    "logistic_loss": lambda y, s, w: np.average(
        -np.log2(s[range(len(y)), y] if s.ndim == 2 else np.where(y, s, 1 - s)), weights=w
    ),
    "separation": separation,
    **{f"signal_efficiency_at_{p}": lambda *args, p=p: read_off(*args, 0, p / 100) for p in (1, 10, 30)},
    **{f"background_rejection_at_{p}": lambda *args, p=p: 1 / read_off(*args, 1, p / 100) for p in (30, 50, 80)},
    "rmse": lambda y, s, w: np.average((s - y) ** 2, weights=w) ** 0.5,
    "bias": lambda y, s, w: np.average(s - y, weights=w),
    "r2": r2,
    "share_below": lambda y, s, w: np.average(y < s, weights=w),
    "quantile_loss": pinball,
    "skill": lambda y, s, w: 1 - pinball(y, s, w) / min(pinball(y, constant, w) for constant in y[::5]),
}


def asimov(s, b, uncertainty=0.0):
    n, v = s + b, (uncertainty * b) ** 2
    if not uncertainty:
        return np.sqrt(2 * np.sum(n * np.log(n / b) - s))
    return np.sqrt(2 * (n * np.log(n * (b + v) / (b * b + n * v)) - b * b / v * np.log1p(v * s / (b * (b + v)))))


def held_out(scores):
    return scores.query("part == 'test'") if "part" in scores else scores


def of_figures(figures, y, score, w):
    for name in (name for name in figures if f"{name}_error" in figures):
        yield figures[name], RECIPES[name](y, score, w), figures[f"{name}_error"]


def of_model(name, found, scores):
    test = held_out(scores)
    score, w = test.filter(regex=f"^{name}(_|$)").to_numpy().squeeze(), test.weight.to_numpy()
    if "label" not in test:
        yield from of_figures(found, test.filter(like="target").to_numpy().squeeze(), score, w)
    else:
        y = test.label.to_numpy() if score.ndim == 1 else test.label.cat.codes.to_numpy()
        equal = w / test.groupby("sample", observed=True).weight.transform("sum").to_numpy()
        means = np.where(y == 1, equal * w[y == 1].sum() / len(found["signals"]), w) if "signals" in found else w
        yield from of_figures(found, y, score, means)
    for target, figures in found.get("targets", {}).items():
        yield from of_figures(figures, test[f"target_{target}"], test[f"{name}_{target}"], w)
    for signal, figures in found.get("signals", {}).items():
        pair = ((test.label == 0) | (test["sample"] == signal)).to_numpy()
        yield from of_figures(figures, y[pair], score[pair], w[pair])


def of_cut(model, signal, found, scores, cut, uncertainty):
    inside, yields = scores.query("in_signal_region") if "in_signal_region" in scores else scores, []
    for side, rows in (("signal", inside[inside["sample"] == signal]), ("background", inside.query("label == 0"))):
        test = held_out(rows)
        yields.append(rows.weight.sum() * np.average(test[model] >= cut, weights=test.weight))
        yield found[side], yields[-1], found[f"{side}_error"]
    yield found["significance"], asimov(*yields, uncertainty), found["significance_error"]


def of_histograms(run):
    with uproot.open(run.path / "fit" / "histograms.root") as file:
        sums = {name: one.values() for name, one in file.items(cycle=False, filter_classname="TH1D")}
    for region, found in run.metrics["regions"].items():
        for name, total in found["yields"].items():
            yield total["value"], sums[f"{region}/{name}/nominal"].sum(), total["error"]
        background = sum(sums[f"{region}/{one['name']}/nominal"] for one in BACKGROUNDS)
        sums[f"{region}/background/nominal"] = background
        yield background.sum(), background.sum(), np.inf
        if ratio := (found["agreement"] or {}).get("ratio"):
            yield ratio["value"], sums[f"{region}/data/nominal"].sum() / background.sum(), ratio["error"]
    for signal, z in run.metrics["fit"]["by_signal"].items():
        channels = run.metrics["fit"]["channels"]
        s, b = (np.concatenate([sums[f"{one}/{name}/nominal"] for one in channels]) for name in (signal, "background"))
        yield z["value"], asimov(s, b), z["error"]


def tables(run):
    page = (run.path / "report.html").read_text()
    rows = re.findall(r"<tr.*?</tr>", page, re.DOTALL)
    return [[unescape(cell) for cell in re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", row, re.DOTALL)] for row in rows]


@pytest.mark.parametrize("kind", STUDIES)
def test_each_printed_number_can_be_recomputed(kind, tmp_path):
    config = {"weight": "w", "features": ["x0", "x1"], "models": ["fisher"]} | STUDIES[kind]
    run = hl.train(config, tmp_path / "run", verbose=False)
    scores, rows = pd.read_parquet(run.path / "scores.parquet"), tables(run)
    uncertainty = config.get("significance", {}).get("uncertainty", 0)
    found = [one for name, model in run.metrics["models"].items() for one in of_model(name, model["test"], scores)]
    for signal, point in run.metrics["models"][run.best].get("cuts", {}).items():
        printed_cut = float(next(row for row in rows if row[0] == signal)[-5])
        found += of_cut(run.best, signal, point, scores, printed_cut, uncertainty)
    found += of_histograms(run) if "regions" in run.metrics else []
    for name, total in run.metrics["samples"].items():
        found.append((total["sum_weights"], scores.weight[scores["sample"] == name].sum(), total["sum_weights_error"]))
    for stored, recomputed, error in found:
        assert stored == pytest.approx(recomputed, rel=1e-6, abs=0.05 * error * (kind == "quantile"))

    # Gaps and coefficients rest on training events' scores and on the model, which the table does not hold.
    others = [model["overtraining"]["gap"] for model in run.metrics["models"].values()]
    others += [
        one["value"] for model in run.metrics["models"].values() for one in model.get("coefficients", {}).values()
    ]
    values = np.array([*(stored for stored, *_ in found), *others])
    printed = re.findall(
        r"(-?[\d,.]+) ± ", " ".join([*run.metrics["verdict"], *(cell for row in rows for cell in row)])
    )
    assert len(printed) > 8
    for text in printed:
        digits = text.replace(",", "")
        last_digit = (
            10.0 ** -len(digits.partition(".")[2]) if "." in digits else 10 ** (len(digits) - len(digits.rstrip("0")))
        )
        assert np.abs(values - float(digits)).min() <= 0.5001 * last_digit, text
