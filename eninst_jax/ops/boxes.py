"""Geometry of xyxy boxes."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def box_area(boxes: Float[Array, "*batch 4"]) -> Float[Array, "*batch"]:
    return jnp.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def box_iou(first: Float[Array, "n 4"], second: Float[Array, "m 4"]) -> Float[Array, "n m"]:
    """Intersection over union of every pair; 0 for two empty boxes."""
    top_left = jnp.maximum(first[:, None, :2], second[:, :2])
    bottom_right = jnp.minimum(first[:, None, 2:], second[:, 2:])
    overlap = jnp.maximum(bottom_right - top_left, 0).prod(-1)
    return overlap / jnp.maximum(box_area(first)[:, None] + box_area(second) - overlap, 1e-12)
