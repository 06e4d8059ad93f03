"""Novel Classifier Composition: new classes' kernels as learned combinations of the base classes' and of noise.

Train the coefficients with the basis fixed, calling `ncc_kernel` inside the loss. Its result is an ordinary kernel.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray


def ncc_basis(key: PRNGKeyArray, base_kernel: Float[Array, "*fan base"], noise: int) -> Float[Array, "*fan basis"]:
    """The base classes' kernels, then `noise` Gaussian ones."""
    *fan, classes = base_kernel.shape
    base = base_kernel.reshape(-1, classes)
    drawn = jax.random.normal(key, (len(base), noise), base.dtype)
    # The paper gives no scale. A column's length sets its coefficient's step size, so all get about the same one.
    drawn *= jnp.linalg.norm(base, axis=0).mean() / jnp.linalg.norm(drawn, axis=0, keepdims=True)
    return jnp.concatenate([base, drawn], axis=1).reshape(*fan, classes + noise)


def ncc_coefficients(key: PRNGKeyArray, basis: Float[Array, "*fan basis"], classes: int) -> Float[Array, "basis new"]:
    """Where training starts."""
    return 0.01 * jax.random.normal(key, (basis.shape[-1], classes), basis.dtype)


def ncc_kernel(basis: Float[Array, "*fan basis"], coefficients: Float[Array, "basis new"]) -> Float[Array, "*fan new"]:
    return jnp.matmul(basis, coefficients, precision="highest")
