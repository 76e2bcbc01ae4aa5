"""A perceptron separates two kinds of iris, fails on XOR, and a hidden layer mends that."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.inspection import DecisionBoundaryDisplay

import heplearn as hl

iris = load_iris()
flowers, kind = iris.data[:100, [0, 2]], iris.target[:100]
perceptron = hl.Perceptron(learning_rate=0.1).fit(flowers, kind)
print("Mistakes in each epoch:", perceptron.errors_)

points = np.random.default_rng(0).normal(size=(400, 2))
xor = points[:, 0] * points[:, 1] < 0
with warnings.catch_warnings(record=True, action="always") as said:
    line = hl.Perceptron().fit(points, xor)
print(said[0].message)
net = hl.MLPClassifier(hidden=(8,), embedding=None, learning_rate=0.03, patience=None, random_state=0).fit(points, xor)

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
cases = {
    "Iris, perceptron": (perceptron, flowers, kind),
    "XOR, perceptron": (line, points, xor),
    "XOR, 8 hidden units": (net, points, xor),
}
for ax, (title, (model, x, y)) in zip(axes, cases.items(), strict=True):
    DecisionBoundaryDisplay.from_estimator(model, x, response_method="predict", ax=ax, alpha=0.25, cmap="coolwarm")
    ax.scatter(*x.T, c=y, s=8, cmap="coolwarm")
    ax.set_title(f"{title}: {model.score(x, y):.0%} right")
figure.savefig("perceptron.png", dpi=80)
