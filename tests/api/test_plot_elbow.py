"""The elbow plot marks the visible elbow, states the result, and leaves the curve unobstructed."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import eigenmeans as em

X = 8 * np.eye(3, 6)[np.arange(300) % 3] + np.random.default_rng(0).standard_normal((300, 6))
# Three groups of three clusters each.
NESTED_DISTORTIONS = [3000, 1500, 30, 25, 20, 15, 11, 6, 2, 1.9, 1.8, 1.7]


def make_choice(distortions, ks=None, **fields):
    ks = tuple(ks or range(1, len(distortions) + 1))
    defaults = {"k": 1, "elbow": None, "criterion": "auto", "candidates": (), "p_value": np.nan}
    defaults["scores"] = np.linspace(1, 2, len(ks))
    curve = {"ks": ks, "distortions": np.array(distortions, float)}
    return em.KChoice(model=None, models=(), notes=(), **curve, **defaults | fields)


def draw_elbow(choice):
    ax = em.plot.elbow(choice, ax=Figure(layout="constrained").add_subplot())
    ax.figure.draw_without_rendering()
    return ax


def get_markers(ax):
    return [(line.get_label(), *line.get_xydata()[0]) for line in ax.lines[1:]]


def compute_negative_inertia(model):
    return -model.inertia_


@pytest.mark.parametrize(
    ("criterion", "panel_title"),
    [
        ("auto", "elbow sharpness"),
        ("elbow", "elbow sharpness"),
        ("calinski_harabasz", "Calinski-Harabasz index"),
        ("bic", "negative BIC"),
        ("gap", "gap statistic"),
        ("silhouette", "mean silhouette"),
        (compute_negative_inertia, "score of compute_negative_inertia"),
    ],
)
def test_distortions_and_scores_are_drawn_for_each_criterion(criterion, panel_title):
    choice, ax = em.choose_k(X, range(1, 7), criterion, random_state=0), Figure().add_subplot()
    assert em.plot.elbow(choice, ax=ax) is ax
    assert ax.figure.axes == [ax]
    np.testing.assert_array_equal(ax.lines[0].get_data(), [choice.ks, choice.distortions])
    assert get_markers(ax) == [
        ("chosen K", choice.k, choice.distortions[choice.k - 1]),
        ("elbow", 3, choice.distortions[2]),
    ]
    assert ax.get_title().startswith(f"{choice.k} clusters")
    assert ax.get_xscale() == ax.get_yscale() == "linear"
    assert all(tick.is_integer() for tick in ax.get_xticks())
    (panel,) = ax.child_axes
    np.testing.assert_array_equal(panel.lines[0].get_data(), [choice.ks, choice.scores])
    assert panel.get_title("right").startswith(panel_title)


@pytest.mark.parametrize("reported_elbow", [3, 9])
def test_nested_groups_mark_both_corners_on_a_log_scale(reported_elbow):
    ax = draw_elbow(make_choice(NESTED_DISTORTIONS, k=9, elbow=reported_elbow))
    assert get_markers(ax) == [("chosen K", 9, 2), ("elbow", 3, 30)]
    assert [text.get_text() for text in ax.texts] == ["chosen\nK = 9", "elbow\nK = 3"]
    assert ax.get_yscale() == "log"
    assert "log scale" in ax.get_ylabel()


def test_zero_distortion_keeps_the_linear_scale():
    ax = draw_elbow(make_choice([*NESTED_DISTORTIONS[:8], 0, 0], k=9, elbow=9))
    assert get_markers(ax) == [("chosen K", 9, 0), ("elbow", 3, 30)]
    assert ax.get_yscale() == "linear"


def test_smooth_part_of_the_curve_is_not_marked_as_the_elbow():
    ks = np.arange(1, 41)
    distortions = np.where(ks <= 25, 1 / ks - 0.036, 0.004 * (25 / ks) ** 0.5)
    assert get_markers(draw_elbow(make_choice(distortions, k=25, elbow=25)))[1][:2] == ("elbow", 25)


def test_no_natural_groups_marks_only_the_candidates():
    ax = draw_elbow(make_choice([8, 4, 3, 2], candidates=(3, 2), p_value=0.4))
    assert get_markers(ax) == [("candidate", 3, 3), ("candidate", 2, 4)]
    assert ax.get_title() == "No natural groups (p = 0.4)\nTo segment anyway (◇): K = 3, 2"


@pytest.mark.parametrize(
    ("fields", "expected_title"),
    [
        ({"k": 3, "p_value": 0.012, "candidates": (3, 2)}, "3 clusters (p = 0.012)"),
        ({"k": 3, "p_value": 0.0}, "3 clusters (p < 0.001)"),
        ({"k": 3}, "3 clusters"),
        ({"k": 1, "criterion": "bic"}, "No natural groups"),
        ({"k": 1, "criterion": "bic", "p_value": 0.002}, "1 cluster (p = 0.002)"),
        ({"k": 1, "criterion": "custom"}, "1 cluster"),
        ({"k": 2, "ks": range(2, 6), "p_value": 0.5}, "No natural groups (p = 0.5)"),
        ({"k": 2, "ks": range(2, 6), "p_value": 0.002}, "2 clusters (p = 0.002)"),
    ],
)
def test_title_states_the_result(fields, expected_title):
    assert draw_elbow(make_choice([8, 4, 3, 2], **fields)).get_title() == expected_title


def test_panel_is_omitted_if_all_scores_are_undefined():
    ax = draw_elbow(make_choice([5], scores=[np.nan]))
    assert (ax.child_axes, ax.get_title()) == ([], "1 cluster")


def test_infinite_score_is_marked_on_the_panel_edge():
    (panel,) = draw_elbow(
        make_choice([8, 4, 0, 0], k=3, elbow=3, scores=[np.nan, 1, np.inf, np.nan])
    ).child_axes
    assert panel.lines[1].get_xydata().tolist() == [[3, 1]]


def test_criterion_name_is_not_parsed_as_mathtext():
    (panel,) = draw_elbow(make_choice([8, 4, 3], criterion=r"$\nonsense{$")).child_axes
    assert r"$\nonsense{$" in panel.get_title("right")


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_panel_and_labels_do_not_cover_the_curve_in_a_grid(layout):
    choices = [
        make_choice(NESTED_DISTORTIONS, k=9, elbow=9),
        make_choice(1 / np.arange(1, 41), candidates=(4, 2, 7)),
        make_choice(100 - np.arange(10) ** 2),
        make_choice(np.arange(40, 0, -1), k=39, elbow=37),
        make_choice(np.zeros(5)),
        make_choice([9, 4, 3, 2.5], k=1, criterion="custom"),
        make_choice([9, 8.5, 8, 1], ks=[1, 2, 3, 50], k=50),
        make_choice(
            [9e12, 6e12, 1e12, 0.9e12], k=3, elbow=3, criterion="bic", scores=[-9e7, -8e7, -5e7, -6e7]
        ),
    ]
    figure = Figure(figsize=(18, 8), layout=layout)
    for choice, ax in zip(choices, figure.subplots(2, 4).flat, strict=True):
        em.plot.elbow(choice, ax=ax)
    figure.draw_without_rendering()
    for ax in figure.axes:
        panel_box = ax.child_axes[0].get_tightbbox()
        curve = ax.transData.transform_path(ax.lines[0].get_path())
        assert not curve.intersects_bbox(panel_box, filled=False)
        assert ax.bbox.count_contains(curve.vertices) == len(curve.vertices)
        assert ax.bbox.count_contains(panel_box.corners()) == 4
        label_boxes = [text.get_window_extent() for text in ax.texts]
        for box in label_boxes:
            assert box.count_overlaps([panel_box, *label_boxes]) == 1
            assert not curve.intersects_bbox(box, filled=False)
