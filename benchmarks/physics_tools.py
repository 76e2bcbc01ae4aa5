"""Decorrelation beside hep_ml's flatness loss, and reweighting beside its GBReweighter."""

import numpy as np
import pandas as pd
from common import header, options, row, timed
from hep_ml.gradientboosting import UGradientBoostingClassifier
from hep_ml.losses import BinFlatnessLossFunction
from hep_ml.reweight import FoldingReweighter, GBReweighter
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import heplearn as hl


def jets(count: int, seed: int) -> pd.DataFrame:
    """Toy W jets among QCD jets, whose substructure depends on their mass."""
    rng = np.random.default_rng(seed)
    label, pt = (rng.random(count) < 0.3).astype(int), 400 + rng.exponential(120, count)
    mass = np.where(label, rng.normal(80, 7, count), 40 + rng.exponential(45, count))
    rho = np.log(mass / pt)
    features = {
        "pt": pt,
        "splitting_scale": mass * np.where(label, rng.beta(6, 3, count), rng.beta(3, 3, count)),
        "girth": mass / pt * rng.lognormal(0, 0.15, count),
        "tau21": 1 / (1 + np.exp(0.7 * (rho + 2) + 0.8 * label + rng.normal(0, 0.6, count))),
        "tracks": rng.poisson(np.where(label, 22, 14 + 2.5 * np.log(mass))),
    }
    return pd.DataFrame(features).assign(mass=mass, label=label)


def sculpting(test: pd.DataFrame, score: np.ndarray) -> tuple[float, float]:
    """Return the Jensen-Shannon distance and the rejection, at the cut that keeps half of the signal."""
    passes, background = score > np.median(score[test.label == 1]), test.label == 0
    edges = np.quantile(test.mass[background], np.linspace(0, 1, 21))
    shapes = (np.histogram(test.mass[chosen], edges)[0] for chosen in (background, background & passes))
    return hl.metrics.jensen_shannon(*shapes), float(1 / passes[background].mean())


def decorrelation() -> None:
    train, test = jets(100_000, 0), jets(1_000_000, 1)
    features = list(train.columns[:-2])
    header("Model", "Jensen-Shannon distance", "Rejection at 50 % signal", "Seconds")
    for name, model in {"trees": {}, "trees, decorrelate: mass": {"decorrelate": "mass"}}.items():
        config = {"samples": train, "label": "label", "features": features, "models": {"trees": model}}
        seconds, run = timed(lambda c=config: hl.train(c | {"split": {"test": 0.01}}, verbose=False))
        row([name, *sculpting(test, run.predict(test).score.to_numpy()), seconds])
    for strength in (5, 30, 150):
        loss = BinFlatnessLossFunction(["mass"], uniform_label=0, n_bins=30, fl_coefficient=strength)
        peer = UGradientBoostingClassifier(
            loss,
            n_estimators=100,
            max_depth=4,
            subsample=0.5,
            learning_rate=min(0.15, 5 / strength),
            train_features=features,
            random_state=0,
        )
        seconds = timed(lambda p=peer: p.fit(train, train.label))[0]
        row([f"hep_ml flatness loss, strength {strength}", *sculpting(test, peer.decision_function(test)), seconds])


def reweighting(candidates: pd.DataFrame, seed: int) -> list[float]:
    """Thin one part by a known function of three features, and learn to undo that."""
    rng, ranks = np.random.default_rng(seed), candidates.rank(pct=True)
    chance = 0.15 + 0.85 * ranks.hSPD * (1 - 0.8 * np.abs(ranks.pt_b - ranks.vchi2_b))
    is_source, is_kept = rng.random(len(ranks)) < 0.65, rng.random(len(ranks)) < chance
    source, reference = candidates[is_source & is_kept], candidates[~is_source]
    x, y = pd.concat([source, reference]), np.repeat([0, 1], [len(source), len(reference)])

    def told_apart(factors: np.ndarray) -> float:
        w = np.append(factors / factors.mean(), np.ones(len(reference)))
        judge, folds = (
            HistGradientBoostingClassifier(max_iter=60, max_depth=4),
            StratifiedKFold(shuffle=True, random_state=0),
        )
        scores = cross_val_predict(judge, x, y, cv=folds, method="decision_function", params={"sample_weight": w})
        return hl.metrics.auc(y, scores, w)

    peer = FoldingReweighter(GBReweighter(50, 0.1, 3, 200, gb_args={"subsample": 0.6}), 5, seed, verbose=False)
    ours = timed(lambda: hl.Reweighter(random_state=seed).fit(source, reference).predict(source))
    theirs = timed(lambda: peer.fit(source, reference).predict_weights(source))
    truth = 1 / chance[source.index].to_numpy()
    errors = [float(np.std(np.log(factors / truth))) for _, factors in (ours, theirs)]
    return [*map(told_apart, (np.ones(len(source)), truth, ours[1], theirs[1])), *errors, ours[0], theirs[0]]


if __name__ == "__main__":
    settings = options(__doc__)
    hl.train({"samples": jets(500, 2), "label": "label", "models": "trees"}, verbose=False)  # imports
    if "decorrelation" in (settings.only or ["decorrelation"]):
        decorrelation()
    if "reweighting" in (settings.only or ["reweighting"]):
        candidates = hl.read(settings.data / "hep_ml_reweighting" / "RD_distribution.root")
        header(
            "AUC before",
            "True weights",
            "heplearn",
            "GBReweighter",
            "Error of log weight, heplearn",
            "GBReweighter",
            "Seconds, heplearn",
            "GBReweighter",
        )
        row(np.mean([reweighting(candidates, seed) for seed in range(3)], axis=0).tolist())
