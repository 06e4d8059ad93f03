import jax
import numpy as np

from eninst_jax.instance.ncc import ncc_basis, ncc_coefficients, ncc_kernel

BASE = np.random.default_rng(0).normal(0, 0.03, (3, 3, 32, 15)).astype(np.float32)


def test_the_basis_is_the_base_kernels_and_then_independent_noise_of_their_mean_length():
    basis = np.asarray(ncc_basis(jax.random.key(0), BASE, 10))
    np.testing.assert_array_equal(basis[..., :15], BASE)
    columns = basis.reshape(-1, 25)
    lengths = np.linalg.norm(columns, axis=0)
    np.testing.assert_allclose(lengths[15:], lengths[:15].mean(), rtol=1e-5)
    assert np.linalg.matrix_rank(columns) == 25


def test_with_no_noise_the_basis_is_the_base():
    np.testing.assert_array_equal(ncc_basis(jax.random.key(0), BASE, 0), BASE)


def test_each_novel_kernel_is_its_weighted_sum_of_the_basis():
    basis = np.asarray(ncc_basis(jax.random.key(0), BASE, 10))
    alpha = np.asarray(ncc_coefficients(jax.random.key(1), basis, 5))
    assert alpha.shape == (25, 5) and 0.007 < alpha.std() < 0.013
    expected = np.stack([sum(alpha[k, novel] * basis[..., k] for k in range(25)) for novel in range(5)], axis=-1)
    np.testing.assert_allclose(ncc_kernel(basis, alpha), expected, atol=1e-7)


def test_the_coefficients_gradient_is_the_kernels_projected_on_the_basis():
    slope = np.random.default_rng(1).normal(size=(3, 3, 32, 5)).astype(np.float32)
    gradient = jax.grad(lambda alpha: (ncc_kernel(BASE, alpha) * slope).sum())(np.zeros((15, 5), np.float32))
    np.testing.assert_allclose(gradient, BASE.reshape(-1, 15).T @ slope.reshape(-1, 5), atol=1e-5)
