"""Seconds to fit the linear models and PCA, beside scikit-learn's fastest solver, with 28 features."""

import warnings

import numpy as np
from common import header, options, row, timed
from sklearn import decomposition, discriminant_analysis, linear_model, svm

import heplearn as hl

CASES = {
    "least squares": (hl.LinearRegression(), [linear_model.LinearRegression(), linear_model.Ridge(1e-9)]),
    "logistic": (
        hl.LinearClassifier(),
        [linear_model.LogisticRegression(solver=s) for s in ("lbfgs", "newton-cholesky")],
    ),
    "squared hinge": (hl.LinearClassifier(loss="squared_hinge"), [svm.LinearSVC(dual=False)]),
    "Fisher": (hl.FisherDiscriminant(), [discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")]),
    "perceptron, 10 epochs": (
        hl.Perceptron(max_epochs=10),
        [linear_model.Perceptron(max_iter=10, tol=None, shuffle=False)],
    ),
    "PCA": (hl.PCA(), [decomposition.PCA(svd_solver="covariance_eigh")]),
}

if __name__ == "__main__":
    options(__doc__)
    warnings.simplefilter("ignore")
    header("Fit", "Events", "heplearn", "scikit-learn", "Ratio", "heplearn's score", "Its score")
    for count in (1000, 1_000_000):
        rng = np.random.default_rng(0)
        x = rng.normal(size=(count, 28)) @ (np.eye(28) + 0.1 * rng.normal(size=(28, 28)))
        target = x @ rng.normal(0, 0.3, 28) + rng.logistic(size=count)
        for name, (model, peers) in CASES.items():
            y = target if name == "least squares" else (target > 0).astype(int)
            ours, *theirs = (timed(lambda m=one, x=x, y=y: m.fit(x, y), 3) for one in (model, *peers))
            theirs = min(theirs, key=lambda result: result[0])
            scores = [one.explained_variance_[0] if name == "PCA" else one.score(x, y) for _, one in (ours, theirs)]
            row([name, f"{count:,}", ours[0], theirs[0], theirs[0] / ours[0], *map(float, scores)])
