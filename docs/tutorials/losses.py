"""Four smooth stand-ins for the count of mistakes, and what a few wrong labels do to each."""

import matplotlib.pyplot as plt
import numpy as np

import heplearn as hl

rng = np.random.default_rng(0)
y = rng.integers(2, size=2000)
x = rng.normal(size=(2000, 2)) + 2 * y[:, None]
x[:20], y[:20] = rng.normal([9, 1], 0.5, (20, 2)), 0  # background far out on the signal's side

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
right.scatter(*x.T, c=y, s=3, cmap="coolwarm")
line = np.linspace(-3, 10, 200)
for loss in ("logistic", "hinge", "squared_hinge", "exponential"):
    model = hl.LinearClassifier(loss=loss).fit(x, y)
    print(model.losses(x, y))
    margins = np.linspace(-2, 3, 200)
    left.plot(margins, model.surrogate.bound(margins[:, None], np.ones(200)), label=loss)
    (a, b), (c,) = model.coef_[0], model.intercept_
    right.plot(line, -(a * line + c) / b)
left.step([-2, 0, 3], [1, 0, 0], "k", where="post", label="0-1")
left.set(xlabel="Margin y·f(x)", ylabel="Loss", ylim=(-0.1, 5))
left.legend()
right.set(ylim=(-3, 6), title="Boundaries")
figure.savefig("losses.png", dpi=80)
