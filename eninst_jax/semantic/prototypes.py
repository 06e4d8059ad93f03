"""Masked average pooling, and PFENet's prior mask."""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from eninst_jax.ops.resize import adaptive_average
from eninst_jax.records import Size, Tree


def target_cells(
    masks: UInt8[Array, "n h w"], grid: Size, resize: Callable[[Array, Size], Array]
) -> Float[Array, "n y x 1"]:
    """The target on the feature grid. One that falls between the pixels which `resize` reads gets its own cells."""
    target = (masks == 1).astype(jnp.float32)[..., None]
    cells = resize(target, grid)
    return jnp.where(cells.sum((1, 2), keepdims=True) > 0, cells, adaptive_average(target, grid) > 0)


def masked_average(features: Float[Array, "n y x c"], cells: Float[Array, "n y x 1"], epsilon: float) -> Array:
    return (features * cells).sum((1, 2)) / (cells.sum((1, 2)) + epsilon)


def prototype_terms(prototypes: Float[Array, "n c"], cells: Float[Array, "n y x 1"]) -> Tree:
    """The terms of a mean in which each support that shows the target counts once, whatever its area."""
    shown = (cells.sum((1, 2)) > 0).astype(jnp.float32)
    return {"prototype": prototypes * shown, "shots": shown}


def mean_prototype(terms: Tree) -> Float[Array, "b c"]:
    return terms["prototype"].sum(1) / jnp.maximum(terms["shots"].sum(1), 1)


def prior_masks(query: Float[Array, "b y x c"], supports: Float[Array, "b shots y x c"]) -> Float[Array, "b shots y x"]:
    """Each query cell's best cosine with any cell of a support, stretched to fill 0..1."""
    keys = supports.reshape(*supports.shape[:2], -1, supports.shape[-1])
    lengths = jnp.einsum("byx,bkn->bkyxn", jnp.linalg.norm(query, axis=-1), jnp.linalg.norm(keys, axis=-1))
    best = (jnp.einsum("byxc,bknc->bkyxn", query, keys) / (lengths + 1e-7)).max(-1)
    low, high = best.min((2, 3), keepdims=True), best.max((2, 3), keepdims=True)
    return (best - low) / (high - low + 1e-7)
