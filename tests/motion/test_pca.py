import numpy as np
import pytest

from volmotion.motion.pca import FieldPca, leave_one_out_errors, useful_mode_count

SHAPE = (6, 7, 8)


def fields(n_fields, strengths, noise):
    rng = np.random.default_rng(0)
    modes = rng.normal(size=(len(strengths), *SHAPE, 3))
    clean = np.tensordot(rng.normal(size=(n_fields, len(strengths))) * strengths, modes, 1)
    return (clean + noise * rng.normal(size=clean.shape)).astype(np.float32)


def fitted(data):
    pca = FieldPca(np.ones(SHAPE, bool))
    for field in data:
        pca.add(field)
    return pca.components()


@pytest.mark.parametrize("n_fields", [1, 9, 100])
def test_modes_match_numpy_svd_however_many_fields_stream_in(n_fields):
    data = fields(n_fields, [5, 2, 1], 0.05)
    n_modes, components = min(n_fields, 3), fitted(data)
    left, strength, right = np.linalg.svd(data.reshape(n_fields, -1), full_matrices=False)
    expected = (left * strength)[:, :n_modes] @ right[:n_modes]
    rebuilt = np.tensordot(components.scores[:, :n_modes], components.modes_mm[:n_modes], 1)
    np.testing.assert_allclose(rebuilt.reshape(n_fields, -1), expected, atol=0.02)
    assert np.mean(np.sum(components.modes_mm[0] ** 2, axis=-1)) == pytest.approx(1, abs=1e-3)


def test_leave_one_out_error_equals_refitting_without_the_field():
    data = fields(6, [5, 2, 1], 0.2)
    flat = data.reshape(6, -1)
    basis = np.linalg.svd(flat[1:], full_matrices=False)[2][:2]
    expected = np.linalg.norm(flat[0] - flat[0] @ basis.T @ basis) / np.sqrt(np.prod(SHAPE))
    assert leave_one_out_errors(fitted(data).scores)[0, 2] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("strengths", [[5], [5, 2], [5, 2, 1]])
def test_mode_count_finds_the_true_rank_in_noise(strengths):
    assert useful_mode_count(fitted(fields(12, strengths, 0.2)).scores) == max(len(strengths), 2)
