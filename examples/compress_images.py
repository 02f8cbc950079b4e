"""Compress images of handwritten digits to 99% of their variance, and recover them.

Needs matplotlib, and scikit-learn for the images. Writes compress_images.png.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import eigenmeans as em

X = load_digits().data  # one 8 x 8 image per row
pca = em.PCA(0.99).fit(X)
Z = pca.transform(X)
recovered = pca.inverse_transform(Z)

lost_variance = ((X - recovered) ** 2).sum() / ((X - X.mean(axis=0)) ** 2).sum()
print(f"{X.shape[1]} pixels become {Z.shape[1]} numbers per image")
print(f"variance kept: {pca.explained_variance_ratio_.sum():.2%}; lost in recovery: {lost_variance:.2%}")

figure, panels = plt.subplot_mosaic(
    [["scree", "components"], ["original", "original"], ["recovered", "recovered"]],
    height_ratios=[4, 1, 1],
    figsize=(11, 8),
    layout="constrained",
)
em.plot.scree(pca, ax=panels["scree"])
em.plot.components(pca, (8, 8), ax=panels["components"])
for title, rows in (("original", X), ("recovered", recovered)):
    panels[title].imshow(np.hstack(list(rows[:10].reshape(-1, 8, 8))), cmap="gray_r", vmin=0, vmax=16)
    panels[title].set(title=title, xticks=[], yticks=[])
figure.savefig("compress_images.png")
