"""Calibrates a calorimeter: least squares, a robust loss, and a band from quantiles."""

import matplotlib.pyplot as plt
import numpy as np

import heplearn as hl

rng = np.random.default_rng(0)
charge = rng.uniform(5, 100, (1500, 1))
energy = 2 + 1.3 * charge[:, 0] + rng.normal(0, 0.6 * np.sqrt(charge[:, 0]))
energy += (rng.random(1500) < 0.1) * rng.exponential(60, 1500)  # showers that leak out of the back

fit = hl.LinearRegression().fit(charge, energy)
print(f"Least squares: slope {fit.coef_[0]:.3f} ± {fit.coef_error_[0]:.3f}, offset {fit.intercept_:.1f}")
robust = hl.LinearRegression(loss="absolute").fit(charge, energy)
print(f"Absolute loss: slope {robust.coef_[0]:.3f}, offset {robust.intercept_:.1f}; the truth is 1.3 and 2")

grid = np.linspace(5, 100, 50)[:, None]
band = [hl.LinearRegression(loss="quantile", quantile=q).fit(charge, energy).predict(grid) for q in (0.16, 0.84)]
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(charge, energy, ".", color="0.6", markersize=2)
ax.plot(grid, fit.predict(grid), label="squared: the mean")
ax.plot(grid, robust.predict(grid), label="absolute: the median")
ax.fill_between(grid[:, 0], *band, color="C1", alpha=0.3, label="16 % to 84 % quantiles")
ax.set(xlabel="Charge", ylabel="Energy", ylim=(0, 200))
ax.legend()
figure.savefig("regression.png", dpi=80)
