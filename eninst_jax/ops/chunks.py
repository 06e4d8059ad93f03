"""Work on padded rows whose shapes stay fixed while its time follows the rows that are real."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from eninst_jax.records import Tree


def map_wanted(
    function: Callable[[Tree], Tree], rows: Tree, wanted: Bool[Array, " n"], *, chunk: int, axis_name: str | None = None
) -> Tree:
    """Runs `function` on `chunk` rows at a time, and gives zeros for a chunk with no wanted row.

    Under `vmap`, name its axis: the whole batch then takes one branch, where it would otherwise run both.
    """
    count, traced = len(wanted), jax.jit(function)  # So that it is traced once for both branches.

    def split(leaf: Array) -> Array:
        leaf = jnp.pad(leaf, [(0, -count % chunk)] + [(0, 0)] * (leaf.ndim - 1))
        return leaf.reshape(len(leaf) // chunk, chunk, *leaf.shape[1:])

    def zeros(rows: Tree) -> Tree:
        return jax.tree.map(lambda out: jnp.zeros(out.shape, out.dtype), jax.eval_shape(traced, rows))

    def run(part: tuple[Tree, Array]) -> Tree:
        needed = part[1].sum() if axis_name is None else jax.lax.pmax(part[1].sum(), axis_name)
        return jax.lax.cond(needed > 0, traced, zeros, part[0])

    results = jax.lax.map(run, jax.tree.map(split, (rows, wanted)))
    return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], results)
