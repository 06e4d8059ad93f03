"""Work on padded rows whose shapes stay fixed while its time follows the rows that are real."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from eninst_jax.records import Tree


@jax.custom_batching.custom_vmap
def _any(wanted: Bool[Array, "..."]) -> Bool[Array, ""]:
    return wanted.any()


# One answer for a whole batch. With one for each member, `vmap` would run both branches of every `cond`.
_any.def_vmap(lambda size, batched, wanted: (_any(wanted), False))


def map_wanted(function: Callable[[Tree], Tree], rows: Tree, wanted: Bool[Array, " n"], *, chunk: int) -> Tree:
    """Runs `function` on `chunk` rows at a time. A chunk with no wanted row may give zeros instead."""
    count, traced = len(wanted), jax.jit(function)  # So that it is traced once for both branches.

    def split(leaf: Array) -> Array:
        leaf = jnp.pad(leaf, [(0, -count % chunk)] + [(0, 0)] * (leaf.ndim - 1))
        return leaf.reshape(len(leaf) // chunk, chunk, *leaf.shape[1:])

    def zeros(rows: Tree) -> Tree:
        return jax.tree.map(lambda out: jnp.zeros(out.shape, out.dtype), jax.eval_shape(traced, rows))

    def run(part: tuple[Tree, Array]) -> Tree:
        return jax.lax.cond(_any(part[1]), traced, zeros, part[0])

    results = jax.lax.map(run, jax.tree.map(split, (rows, wanted)))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], results)
