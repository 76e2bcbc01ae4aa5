"""Finds the three cultivars among 178 wines, without their labels."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

import heplearn as hl

wines, cultivar = load_wine(return_X_y=True, as_frame=True)
print(
    f"Unscaled, one axis has {hl.PCA().fit(wines).explained_variance_ratio_[0]:.1%} of the variance: that of proline."
)
shares = hl.PCA(standardise=True).fit(wines).explained_variance_ratio_
found = hl.explore(wines)  # with a folder as second argument, it also writes a page

figure, axes = plt.subplots(1, 3, figsize=(10, 3.2), layout="constrained")
axes[0].bar(np.arange(len(shares)) + 1, shares)
axes[0].set(xlabel="Component", ylabel="Share of the variance")
for ax, (title, groups) in zip(axes[1:], {"k-means": found.kmeans, "True cultivar": cultivar}.items(), strict=True):
    ax.scatter(found.pc1, found.pc2, c=groups, s=12, cmap="brg")
    ax.set(title=title, xlabel="pc1", ylabel="pc2")
figure.savefig("structure.png", dpi=80)
