"""CondInst's dynamic mask head: three per-cell layers whose weights are one instance's own flat vector."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

WIDTH = 8


def head_size(channels: int) -> int:
    """The length of the vector for inputs with this many channels: 169 for 2 coordinates and 8 features."""
    return (channels + WIDTH + 1) * WIDTH + 2 * WIDTH + 1


def dynamic_head(
    params: Float[Array, " p"], inputs: Float[Array, "h w c"]
) -> tuple[Float[Array, "h w"], Float[Array, "h w 8"]]:
    """One instance's logits, and its first layer's activations.

    `params` holds the three weight matrices, each row-major as (out, in), and then the three biases.
    """
    *size, channels = inputs.shape
    w1, w2, w3, b1, b2, b3 = jax.lax.split(params, (WIDTH * channels, WIDTH * WIDTH, WIDTH, WIDTH, WIDTH, 1))
    # Matmuls, because the gradient of a vmapped convolution is hundreds of times slower on a CPU.
    first = jax.nn.relu(w1.reshape(WIDTH, channels) @ inputs.reshape(-1, channels).T + b1[:, None])
    second = jax.nn.relu(w2.reshape(WIDTH, WIDTH) @ first + b2[:, None])
    return (w3 @ second + b3).reshape(size), jnp.reshape(first.T, (*size, WIDTH))


def mask_logits(params: Float[Array, " p"], inputs: Float[Array, "h w c"]) -> Float[Array, "h w"]:
    return dynamic_head(params, inputs)[0]
