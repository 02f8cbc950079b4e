"""Three T-shirt sizes or five? People form no separate groups, so the purpose has to choose K.

Needs matplotlib. Writes tshirt_sizes.png.
"""

import matplotlib.pyplot as plt
import numpy as np

import eigenmeans as em

rng = np.random.default_rng(0)
height = rng.normal(172, 9, 2_000)
weight = 72 + 0.9 * (height - 172) + rng.normal(0, 6, 2_000)
people = np.column_stack([height, weight])
X, mean, scale = em.steps.normalize_features(people)  # standardizes centimeters and kilograms

figure, panels = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
for ax, sizes in zip(panels, (["S", "M", "L"], ["XS", "S", "M", "L", "XL"]), strict=True):
    model = em.KMeans(len(sizes), random_state=0).fit(X)
    centers = model.cluster_centers_ * scale + mean
    size_of_cluster = np.array(sizes)[centers[:, 0].argsort().argsort()]
    assigned_sizes = size_of_cluster[model.labels_]

    mean_error = np.abs(people - centers[model.labels_]).mean(axis=0)
    print(f"{len(sizes)} sizes miss by {mean_error[0]:.1f} cm and {mean_error[1]:.1f} kg on average")
    for size, (cm, kg) in zip(sizes, centers[centers[:, 0].argsort()], strict=True):
        print(f"  {size:>2}: {cm:.0f} cm, {kg:.0f} kg, {np.mean(assigned_sizes == size):.0%} of customers")
    em.plot.clusters(people, assigned_sizes, feature_names=["height (cm)", "weight (kg)"], ax=ax)
    ax.set_title(f"K = {len(sizes)}")

print("Five sizes fit better and three are cheaper to make: that is a business decision.")
figure.savefig("tshirt_sizes.png")
