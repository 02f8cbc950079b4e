"""The Krylov solver is exact, and falls back only when the direct one is better."""

import numpy as np
import pytest
from pca_cases import MATRIX_KINDS, assert_exact, make_matrix
from scipy import sparse

import eigenmeans as em
from eigenmeans._pca import solver_selection
from eigenmeans._runtime import resources

pytestmark = pytest.mark.kernel


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", MATRIX_KINDS)
@pytest.mark.parametrize(
    ("n_components", "convert"), [(5, np.asarray), (0.3, np.asarray), (3, sparse.csc_array)]
)
@pytest.mark.parametrize("shape", [(420, 330), (330, 420)])
def test_krylov(monkeypatch, kind, dtype, n_components, convert, shape):
    monkeypatch.setattr(solver_selection.cost_model, "estimate_square_matrix_cost", lambda matrix: 2e10)
    monkeypatch.setattr(solver_selection, "estimate_lanczos_cost", lambda operator, count: 0)
    X = make_matrix(kind, *shape, dtype, 1)
    model = em.PCA(n_components).fit(convert(X))
    if kind == "decaying":
        assert model.solver_ == "krylov"
    assert_exact(model, X)


def test_krylov_falls_back_early_for_a_component_in_the_noise_bulk():
    random = np.random.default_rng(0)
    X = random.standard_normal((900, 4)) @ random.standard_normal((4, 2000)) + random.standard_normal(
        (900, 2000)
    )
    for count, solver in ((4, "krylov"), (5, "gram")):
        passes = []
        model = em.PCA(count, callback=passes.append).fit(X)
        assert (model.solver_, len(passes) < 10) == (solver, True)
        assert_exact(model, X)


def test_krylov_continues_if_the_covariance_exceeds_memory(monkeypatch):
    X = (
        np.random.default_rng(0).standard_normal((3000, 1500), np.float32)
        * np.arange(1, 1501, dtype=np.float32) ** -0.15
    )
    direct = em.PCA(40).fit(X)
    monkeypatch.setattr(resources, "get_available_memory", lambda: 80 << 20)
    model = em.PCA(40).fit(X)
    assert (direct.solver_, model.solver_) == ("covariance", "krylov")
    np.testing.assert_allclose(model.explained_variance_, direct.explained_variance_, rtol=1e-4)


def test_krylov_finds_every_copy_of_a_repeated_variance():
    weights = np.r_[np.full(30, 5.0), np.linspace(1, 0.1, 2970)]
    X = sparse.vstack([sparse.diags_array(weights), -sparse.diags_array(weights)]).tocsr()
    model = em.PCA(32).fit(X)
    assert model.solver_ == "krylov"
    np.testing.assert_allclose(model.explained_variance_, 2 * weights[:32] ** 2 / 5999, rtol=1e-7)
