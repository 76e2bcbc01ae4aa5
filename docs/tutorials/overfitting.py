"""Training error always falls with size and with time. Only held-out events show when to stop."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import heplearn as hl

rng = np.random.default_rng(0)
x = rng.uniform(-1, 1, (1030, 1))
y = np.sin(3 * x[:, 0]) + rng.normal(0, 0.3, len(x))
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")

degrees, errors = range(1, 15), []
for degree in degrees:
    powers = x ** np.arange(1, degree + 1)
    prediction = hl.LinearRegression().fit(powers[:30], y[:30]).predict(powers)
    errors.append([hl.metrics.rmse(y[part], prediction[part]).value for part in (slice(30), slice(30, None))])
left.plot(degrees, errors, "o-", label=["30 training points", "held out"])
left.set(xlabel="Degree of the polynomial", ylabel="RMSE", ylim=(0, 1))
left.legend()

x, y = make_moons(400, noise=0.35, random_state=0)
net = hl.MLPClassifier(embedding=None, schedule="constant", epochs=200, patience=200, validation=0.5, random_state=0)
curve = net.fit(x, y).curve_
right.plot(curve.steps, np.transpose([curve.train, curve.validation]), label=["training", "validation"])
right.axvline(curve.kept, color="black", linestyle=":", label="the epoch that is kept")
right.set(xlabel="Epoch", ylabel="Loss")
right.legend()
figure.savefig("overfitting.png", dpi=80)
