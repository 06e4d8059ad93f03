"""Makes a map on a padded canvas behave as if it ended at its image's own extent, given as (height, width) pixels."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def extent_mask(extents: Int[Array, "b 2"], size: tuple[int, ...], stride: int = 1) -> Bool[Array, "b h w"]:
    """The cells that start within the extent."""
    rows, columns = (stride * jnp.arange(size[axis])[None] < extents[:, axis, None] for axis in (0, 1))
    return rows[:, :, None] & columns[:, None, :]


def zero_outside(maps: Float[Array, "b h w c"], extents: Int[Array, "b 2"], stride: int) -> Float[Array, "b h w c"]:
    """What a convolution expects beyond the edge."""
    return jnp.where(extent_mask(extents, maps.shape[1:3], stride)[..., None], maps, 0)


def repeat_edges(maps: Float[Array, "b h w c"], extents: Int[Array, "b 2"], stride: int) -> Float[Array, "b h w c"]:
    """What upsampling expects beyond the edge."""

    def repeat(one: Array, last: Array) -> Array:
        for axis in (0, 1):
            edge = jax.lax.dynamic_index_in_dim(one, last[axis], axis)
            one = jnp.where(jax.lax.broadcasted_iota(last.dtype, one.shape, axis) > last[axis], edge, one)
        return one

    return jax.vmap(repeat)(maps, (extents - 1) // stride)
