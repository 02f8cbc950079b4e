"""Choose K, cluster and compress synthetic data. Needs only NumPy and eigenmeans."""

import numpy as np

import eigenmeans as em

# Five groups that differ in three latent variables, observed through twenty noisy features.
rng = np.random.default_rng(0)
latent_centers = np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0], [0, 0, 9], [9, 9, 9]])
latent = latent_centers[rng.integers(5, size=10_000)] + rng.standard_normal((10_000, 3))
X = latent @ rng.standard_normal((3, 20)) + 0.1 * rng.standard_normal((10_000, 20))

choice = em.choose_k(X, range(1, 11), random_state=0)
print(choice)

model = em.KMeans(choice.k, random_state=0).fit(X)
print(f"\nK-means: {choice.k} clusters of sizes {np.bincount(model.labels_).tolist()}")
print(f"mean squared distance to the center: {model.distortion_:.2f}")

pca = em.PCA(0.99).fit(X)
Z = pca.transform(X)
retained_variance = pca.explained_variance_ratio_.sum()
print(f"\nPCA: {Z.shape[1]} of {X.shape[1]} columns keep {retained_variance:.2%} of the variance")
