"""The masks of chosen locations: the controller's output there, the mask head's input, and upsampling."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from eninst_jax.instance.condinst.locations import Locations
from eninst_jax.instance.mask_head import mask_logits
from eninst_jax.ops.extents import repeat_edges
from eninst_jax.ops.resize import aligned_bilinear
from eninst_jax.records import Tree

FEATURE_STRIDE = 8
MASK_STRIDE = 4


def mask_heads(
    controller: Tree, box_features: Float[Array, "b l c"], locations: Locations, chosen: Int[Array, "b n"]
) -> Float[Array, "b n p"]:
    """The controller's 3 x 3 convolution, at the chosen locations alone."""
    steps = np.indices((3, 3)).reshape(2, 9).T - 1

    def patch(features: Array, index: Array) -> Array:
        cells, size = locations.cells[index][None] + steps, locations.sizes[index]
        on_level = ((cells >= 0) & (cells < size[None])).all(-1, keepdims=True)
        return jnp.where(on_level, features[index + steps[:, 0] * size[1] + steps[:, 1]], 0).ravel()

    patches = jax.vmap(jax.vmap(patch, (None, 0)))(box_features, chosen)
    return patches @ controller["kernel"].reshape(patches.shape[-1], -1) + controller["bias"][None, None]


def head_inputs(
    features: Float[Array, "b h w f"], locations: Locations, chosen: Int[Array, "b n"]
) -> Float[Array, "b n h w c"]:
    """Each cell's offset to the instance's location, in units that suit its level, and then its features."""
    rows, columns = jnp.indices(features.shape[1:3])
    points = (jnp.stack([columns, rows], axis=-1) + 0.5) * FEATURE_STRIDE

    def inputs(features: Array, index: Array) -> Array:
        offsets = (locations.points[index][None, None] - points) / (8 * locations.strides[index])
        return jnp.concatenate([offsets, features], axis=-1)

    return jax.vmap(jax.vmap(inputs, (None, 0)))(features, chosen)


def coarse_logits(heads: Float[Array, "b n p"], inputs: Float[Array, "b n h w c"]) -> Float[Array, "b n h w"]:
    return jax.vmap(jax.vmap(mask_logits))(heads, inputs)


def upsample_logits(logits: Float[Array, "b n h w"], extents: Int[Array, "b 2"]) -> Float[Array, "b n y x"]:
    """From the features' stride to the masks'."""
    maps = repeat_edges(jnp.moveaxis(logits, 1, -1), extents, FEATURE_STRIDE)
    return aligned_bilinear(jnp.moveaxis(maps, -1, 1)[..., None], FEATURE_STRIDE // MASK_STRIDE)[..., 0]
