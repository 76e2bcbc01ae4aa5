"""The default GAN on MAGIC's gammas beside the ctgan package, on a grid of Gaussians, and its sampling speed."""

import numpy as np
from common import command, header, options, row, timed
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import heplearn as hl


def told_apart(real: object, made: object) -> float:
    x, y = np.vstack([real, made]), np.repeat([0, 1], len(real))
    trees, folds = LGBMClassifier(n_estimators=200, verbose=-1), StratifiedKFold(3, shuffle=True, random_state=0)
    return roc_auc_score(y, cross_val_predict(trees, x, y, cv=folds, method="predict_proba")[:, 1])


if __name__ == "__main__":
    settings = options(__doc__)
    cases = settings.only or ("magic", "ctgan", "grid", "command")
    gammas = hl.read(settings.data / "magic" / "magic04.csv.gz", cut="`class` == 'g'").drop(columns="class")
    gammas = gammas.sample(frac=1, random_state=0)
    train, test = gammas[:9000], gammas[9000:]
    header("Generator", "AUC", "Seconds to train", "Seconds for a million events")
    for seed in range(2 * ("magic" in cases)):
        seconds, gan = timed(lambda seed=seed: hl.GAN(random_state=seed).fit(train))
        sampling, made = timed(lambda gan=gan: gan.sample(1_000_000, random_state=0), 2)
        row([f"heplearn, seed {seed}", told_apart(test, made[: len(test)]), seconds, sampling])
    if "ctgan" in cases:
        from ctgan import CTGAN

        peer = CTGAN()
        seconds = timed(lambda: peer.fit(train))[0]
        sampling, made = timed(lambda: peer.sample(100_000))
        row(["ctgan", told_apart(test, made[: len(test)]), seconds, 10 * sampling])
    if "grid" in cases:
        rng, centres = np.random.default_rng(0), np.argwhere(np.ones((5, 5)))
        gan = hl.GAN(random_state=0).fit(rng.choice(centres, 5000) + rng.normal(0, 0.025, (5000, 2)))
        shares = np.mean(np.linalg.norm(gan.sample(100_000)[:, None] - centres, axis=2) < 0.075, axis=0)
        header("Modes found", "Smallest share", "Within 3 σ of a mode")
        row([int(np.sum(shares > 0.01)), shares.min(), shares.sum()])
    if "command" in cases:
        hl.train({"samples": train, "models": {"gan": {"steps": 200}}}, settings.scratch / "run", verbose=False)
        header("`generate`, a million events to Parquet: seconds", "Peak GB")
        row(command("generate", settings.scratch / "run", "-n", 1_000_000, "-o", settings.scratch / "a.parquet"))
