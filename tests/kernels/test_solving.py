import numpy as np
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from volmotion.geometry import Grid
from volmotion.kernels.channels import project_terms
from volmotion.kernels.jacobian import least_jacobian, unfold
from volmotion.kernels.normal_equations import normal_equations
from volmotion.kernels.stiffness import Tissue
from volmotion.kernels.total_variation import TotalVariationSolver

SYMMETRIC = [[0, 1, 2], [1, 3, 4], [2, 4, 5]]


def random_terms(rng, shape):
    slopes, residuals = rng.normal(size=(*shape, 4, 3)), rng.normal(size=(*shape, 4))
    matrix = np.einsum("...na,...nb->...ab", slopes, slopes)
    gradient = np.einsum("...na,...n->...a", slopes, residuals)
    terms = np.concatenate([matrix[..., *np.triu_indices(3)], gradient], axis=-1)
    return np.ascontiguousarray(np.moveaxis(terms, -1, 0), np.float32), matrix, gradient


def test_normal_equations_give_back_a_small_shift(oblique_grid):
    shift_mm, points = np.array([0.2, -0.1, 0.15]), oblique_grid.points()
    waves = np.random.default_rng(0).normal(0, 0.06, (3, 12))
    fixed, warped = (
        (9 + np.sin(at @ waves).sum(axis=1)).reshape(oblique_grid.shape).astype(np.float32)
        for at in (points, points - shift_mm)
    )
    terms = normal_equations(fixed, warped, oblique_grid.affine, (2, 3, 2), robust_scale=10)
    total = terms[:, 1:-2, 1:-2, 1:-2].sum(axis=(1, 2, 3))
    np.testing.assert_allclose(-np.linalg.solve(total[SYMMETRIC], total[6:]), shift_mm, atol=0.01)


@pytest.mark.parametrize("shape", [(4, 5, 6), (5, 6, 7), (1, 4, 4)])
def test_the_solver_agrees_with_a_sparse_direct_solution(oblique_grid, shape):
    terms, matrix, gradient = random_terms(np.random.default_rng(0), shape)
    # At rest, every link has the stiffness smoothness / elastic_strain.
    tissue = Tissue(0.4, 0.1, 0.3, 0.3, 3.0)
    solver = TotalVariationSolver(shape, oblique_grid.affine, tissue, damping=0.01, n_sweeps=120)
    laplacian = 0
    for axis, spacing_mm in enumerate(oblique_grid.spacing_mm[::-1]):
        difference = np.diff(np.eye(np.prod(shape)).reshape(*shape, -1), axis=axis).reshape(
            -1, np.prod(shape)
        )
        laplacian += 4 / spacing_mm**2 * difference.T @ difference
    system = sparse.block_diag(list(matrix.reshape(-1, 3, 3) + 0.01 * np.eye(3)))
    expected = spsolve((system + sparse.kron(laplacian, np.eye(3))).tocsc(), -gradient.ravel())
    np.testing.assert_allclose(
        solver.step(np.zeros((*shape, 3), np.float32), terms).ravel(), expected, atol=1e-4
    )


def test_projected_terms_are_those_of_the_chain_rule():
    rng = np.random.default_rng(1)
    terms, matrix, gradient = random_terms(rng, (50,))
    channels = rng.normal(size=(50, 8)).astype(np.float32)
    found = project_terms(terms, channels)
    np.testing.assert_allclose(found[0], np.einsum("nab,ni,nj->aibj", matrix, channels, channels), atol=1e-3)
    np.testing.assert_allclose(found[1], gradient.T @ channels, atol=1e-3)


def test_the_jacobian_of_a_linear_field_is_its_determinant(oblique_grid):
    strain = np.random.default_rng(2).normal(0, 0.2, (3, 3))
    field = (oblique_grid.points() @ strain.T).reshape(*oblique_grid.shape, 3).astype(np.float32)
    inner = least_jacobian(field, oblique_grid.affine)[1:-1, 1:-1, 1:-1]
    np.testing.assert_allclose(inner, np.linalg.det(np.eye(3) + strain), atol=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_unfolding_removes_folds_and_leaves_the_rest(oblique_grid, seed):
    grid = Grid((20, 22, 24), oblique_grid.affine)
    noise = np.random.default_rng(seed).normal(size=(*grid.shape, 3))
    field = (14 * ndimage.gaussian_filter(noise, (1.5, 1.5, 1.5, 0))).astype(np.float32)
    field[6:9, 6:9, 6:9] += 6
    assert least_jacobian(field, grid.affine).min() < 0
    mended = unfold(field, grid.affine, 0.05)
    assert least_jacobian(mended, grid.affine).min() > 0.049
    assert (mended == field).mean() > 0.8
