"""The plots draw the values that they are given, and reject invalid arguments."""

from types import SimpleNamespace

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import eigenmeans as em

rng = np.random.default_rng(0)
LABELS = np.arange(300) % 3
X = 8 * np.eye(3, 6)[LABELS] + rng.standard_normal((300, 6))


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_points(ax):
    return np.asarray(ax.collections[0].get_offsets())


def get_legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_history_on_a_new_figure():
    model = em.KMeans(5, random_state=0).fit(X)
    ax = em.plot.history(model)
    plt.close(ax.figure)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), model.history_)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, sparse.csc_array])
def test_clusters_are_projected_onto_principal_axes(ax, container):
    U, S, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    em.plot.clusters(container(X), LABELS, ax=ax)
    np.testing.assert_allclose(
        np.sort(abs(get_points(ax)), axis=0), np.sort(abs(U * S)[:, :2], axis=0), atol=1e-5
    )
    assert ax.get_xlabel() == f"PC1 ({S[0] ** 2 / (S**2).sum():.1%})"
    assert [text.get_text() for text in ax.texts] == ["0", "1", "2"]


def test_clusters_in_three_dimensions():
    ax = em.plot.clusters(X, LABELS, dimensions=3, ax=Figure().add_subplot(projection="3d"))
    ax.figure.draw_without_rendering()
    assert ax.get_zlabel().startswith("PC3")


def test_one_column_gets_a_strip_per_cluster(ax):
    x, y = get_points(em.plot.clusters(X[:, :1], LABELS, ax=ax)).T
    np.testing.assert_array_equal(np.sort(x[y.round() == 1]), np.sort(X[LABELS == 1, 0]))


def test_row_sampling_keeps_small_clusters(ax):
    large_X, labels = np.zeros((1_000_000, 2)), np.zeros(1_000_000, dtype=int)
    large_X[:5], labels[:5] = 9, 1
    drawn = get_points(em.plot.clusters(large_X, labels, ax=ax))
    assert 19_000 < len(drawn) < 21_000
    assert np.count_nonzero(drawn[:, 0] == 9) == 5
    assert ax.get_title("right") == f"{len(drawn):,} of 1,000,000 rows drawn"


def test_centroid_paths(ax):
    path = rng.standard_normal((4, 3, 2))
    em.plot.centroid_paths(X[:, :2], path, ax=ax)
    np.testing.assert_array_equal([line.get_xydata() for line in ax.lines], path.swapaxes(0, 1))


def test_centroid_paths_use_the_projection_of_the_rows(ax):
    em.plot.centroid_paths(X, X[None, :1], ax=ax)
    assert np.linalg.norm(get_points(ax) - ax.lines[0].get_xydata(), axis=1).min() < 1e-9


def test_scree_marks_the_threshold(ax):
    pca = em.PCA(0.9).fit(X)
    em.plot.scree(pca, ax=ax)
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], pca.explained_variance_ratio_)
    assert f"90% at component {pca.n_components_}" in get_legend_labels(ax)
    assert "99.9% not reached" in get_legend_labels(em.plot.scree(pca, threshold=0.999, ax=ax))


def test_biplot_arrows_follow_the_largest_loadings(ax):
    pca = em.PCA(2).fit(X)
    em.plot.biplot(pca, X, max_arrows=3, ax=ax)
    tips = np.array([arrow.xy for arrow in ax.texts[::2]])
    columns = [int(label.get_text().strip(" x")) for label in ax.texts[1::2]]
    assert sorted(columns) == [0, 1, 2]
    scale_factors = tips / np.cov(X.T, pca.transform(X).T)[columns, 6:] * np.sqrt(pca.explained_variance_)
    np.testing.assert_allclose(scale_factors, abs(scale_factors[0, 0]), rtol=1e-5)


@pytest.mark.parametrize("shape", [(2, 3), (1, 2, 3)])
def test_components(ax, shape):
    pca = em.PCA(4).fit(X)
    em.plot.components(pca, shape, count=3, ax=ax)
    images = np.array([2 * image.get_array().ravel() - 1 for image in ax.images])
    np.testing.assert_allclose(
        images / np.linalg.norm(images, axis=1)[:, None], pca.components_[:3], atol=1e-6
    )


def test_names_are_not_mathtext():
    invalid_mathtext = r"$\nonsense{$"
    frame = pd.DataFrame(X[:, :2], columns=[invalid_mathtext, "b"])
    left, right = Figure().subplots(1, 2)
    em.plot.clusters(frame, [invalid_mathtext] * len(X), ax=left)
    em.plot.biplot(em.PCA(2).fit(frame), frame, ax=right)
    left.figure.draw_without_rendering()
    assert left.get_xlabel() == left.texts[0].get_text() == invalid_mathtext


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda ax: em.plot.clusters(X, LABELS[1:], ax=ax), "each of the 300 rows"),
        (lambda ax: em.plot.clusters(X[:, 0], LABELS, ax=ax), "one row per sample"),
        (lambda ax: em.plot.clusters(X, LABELS, dimensions=3, ax=ax), "projection='3d'"),
        (lambda ax: em.plot.clusters(X, LABELS, dimensions=4, ax=ax), "dimensions must be"),
        (lambda ax: em.plot.clusters(X, LABELS, feature_names=["a"], ax=ax), "1 names for 6"),
        (lambda ax: em.plot.history(em.MiniBatchKMeans(3).fit(X), ax=ax), "no history_"),
        (lambda ax: em.plot.centroid_paths(X, X[:3], ax=ax), "n_steps"),
        (lambda ax: em.plot.scree(em.PCA(2).fit(X), threshold=99, ax=ax), "such as 0.99"),
        (lambda ax: em.plot.biplot(em.PCA(1).fit(X), X, ax=ax), "two components"),
        (lambda ax: em.plot.components(em.PCA(1).fit(X), (2, 2), ax=ax), "6 values"),
    ],
)
def test_invalid_arguments_raise_value_error(ax, draw, message):
    with pytest.raises(ValueError, match=message):
        draw(ax)


def test_nearly_constant_history_has_no_tick_offset(ax):
    em.plot.history(SimpleNamespace(history_=[5.99026, 5.99001, 5.99]), ax=ax)
    ax.figure.draw_without_rendering()
    assert all(5.98 < float(tick.get_text()) < 6 for tick in ax.get_yticklabels())


def test_a_cluster_keeps_its_color_when_others_are_absent():
    full_ax, subset_ax = Figure().subplots(1, 2)
    em.plot.clusters(X[:, :2], LABELS, ax=full_ax)
    em.plot.clusters(X[2:3, :2], LABELS[2:3], ax=subset_ax)
    same_row = (get_points(full_ax) == X[2, :2]).all(axis=1)
    color = full_ax.collections[0].get_facecolors()[same_row, :3]
    np.testing.assert_array_equal(subset_ax.collections[0].get_facecolors()[:, :3], color)


def test_biplot_labels_do_not_overlap_and_have_leader_lines(ax):
    correlated = X[:, [0] * 6 + [1] * 2] + 0.1 * np.random.default_rng(1).standard_normal((300, 8))
    em.plot.biplot(em.PCA(2).fit(correlated), correlated, ax=ax)
    ax.figure.draw_without_rendering()
    arrows, labels = ax.texts[::2], ax.texts[1::2]
    for arrow, label, line in zip(arrows, labels, ax.lines, strict=True):
        np.testing.assert_array_equal(line.get_xydata(), [arrow.xy, label.xy])
    boxes = [label.get_window_extent().padded(-2) for label in labels]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


def test_dask_input_raises_type_error():
    with pytest.raises(TypeError, match="Pass a sample"):
        em.plot.biplot(em.PCA(2).fit(X), da.from_array(X))
