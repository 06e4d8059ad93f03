"""Layers of the published comparison modules, for use inside a module's compact method."""

import flax.linen as nn
import jax
from jaxtyping import Array, Float

from eninst_jax.backbones.layers import conv


def symmetric_uniform(bound: float) -> nn.initializers.Initializer:
    return lambda key, shape, dtype=float: jax.random.uniform(key, shape, dtype, -bound, bound)


def convolve(x: Array, features: int, size: int, name: str, *, bias: bool = False, dilation: int = 1) -> Array:
    """A convolution that starts as PyTorch's does, at a third of the variance of Flax's default."""
    init = symmetric_uniform((size * size * x.shape[-1]) ** -0.5)
    return conv(features, size, dilation=dilation, use_bias=bias, kernel_init=init, bias_init=init, name=name)(x)


def drop_channels(x: Float[Array, "b h w c"], rate: float, *, train: bool) -> Float[Array, "b h w c"]:
    return nn.Dropout(rate, broadcast_dims=(1, 2), deterministic=not train)(x)


def atrous_branches(x: Float[Array, "b h w c"], *, train: bool) -> list[Array]:
    """ASPP's four parallel views of a map, each as wide as it."""
    branches = [
        convolve(x, x.shape[-1], 3 if dilation > 1 else 1, f"branch{i}", bias=True, dilation=dilation)
        for i, dilation in enumerate((1, 6, 12, 18))
    ]
    return [drop_channels(nn.relu(branch), 0.5, train=train) for branch in branches]
