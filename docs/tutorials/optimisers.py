"""One network, six optimisers, each at its default rate."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import heplearn as hl

x, y = load_digits(return_X_y=True)
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
for optimiser in ("gd", "sgd", "momentum", "rmsprop", "adagrad", "adam"):
    net = hl.MLPClassifier(
        hidden=(32,), embedding=None, optimiser=optimiser, schedule="constant", epochs=40, patience=None, random_state=0
    )
    curve = net.fit(x, y).curve_
    ax.semilogy(curve.steps, curve.train, label=optimiser)
ax.set(xlabel="Epoch", ylabel="Training loss")
ax.legend(ncols=2)
figure.savefig("optimisers.png", dpi=80)
