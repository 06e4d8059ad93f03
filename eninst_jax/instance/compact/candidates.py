"""Choosing where to look, and dropping what was found twice."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from eninst_jax.records import Size

# In steps from token to token.
_ISLAND_RADIUS = 5


def spread_seeds(
    priorities: Float[Array, " tokens"], looks: Float[Array, "tokens width"], grid: Size, count: int
) -> tuple[Int[Array, " count"], Float[Array, " count"]]:
    """Picks tokens greedily. Each pick lowers the priority of tokens that look like it, the nearest most of all.

    So a large object takes a few seeds and not all of them. Also gives the priority that each pick had left.
    """
    cells = jnp.stack(jnp.divmod(jnp.arange(len(priorities)), grid[1]), -1)

    def pick(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        left, novelty = carry
        best = (left * novelty).argmax()
        alike = (looks @ looks[best]).clip(0, 1) ** 2
        nearness = jnp.exp(-jnp.square(cells - cells[best]).sum(-1) / 8)
        # Novelty has a floor, or the first few of many alike objects would leave no seeds for the rest.
        lowered = (left * (1 - nearness * alike)).at[best].set(0), (novelty * (1 - 0.15 * alike)).clip(min=0.4)
        return lowered, (best, left[best] * novelty[best])

    return jax.lax.scan(pick, (priorities, jnp.ones_like(priorities)), length=count)[1]


def keep_small_islands(
    masks: Float[Array, "n rows columns"], seeds: Int[Array, " n"]
) -> Float[Array, "n rows columns"]:
    """Where a seed lies on a small island of its mask, drops the rest, which is most often alike neighbours."""

    def grown(cells: Array) -> Array:
        padded = jnp.pad(cells, ((0, 0), (1, 1), (1, 1)))
        return cells | padded[:, 2:, 1:-1] | padded[:, :-2, 1:-1] | padded[:, 1:-1, 2:] | padded[:, 1:-1, :-2]

    seeded = jax.nn.one_hot(seeds, masks[0].size, dtype=bool).reshape(masks.shape)
    land = masks >= 0.6 * masks.max((1, 2), where=seeded, initial=0, keepdims=True)
    island = jax.lax.fori_loop(0, _ISLAND_RADIUS, lambda _, cells: grown(cells) & land, seeded)
    shore = grown(island)
    is_small = ~(shore & land & ~island).any((1, 2), keepdims=True)
    return jnp.where(is_small & ~shore, 0, masks)


def mask_overlaps(masks: Bool[Array, "n ..."]) -> tuple[Float[Array, "n n"], Float[Array, "n n"]]:
    """Each pair's IoU, and the share of the smaller mask that the larger covers."""
    flat = masks.reshape(len(masks), -1).astype(jnp.float32)
    shared, areas = flat @ flat.T, flat.sum(-1)
    return shared / jnp.maximum(areas[:, None] + areas - shared, 1), shared / jnp.minimum(areas[:, None], areas).clip(1)


def decay_duplicates(scores: Float[Array, " n"], overlaps: Float[Array, "n n"]) -> Float[Array, " n"]:
    """Soft suppression: from the best down, each object lowers the scores of those it overlaps."""

    def keep_best(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        scores, waiting = carry
        best = jnp.where(waiting, scores, -1).argmax()
        waiting = waiting.at[best].set(False)
        return (jnp.where(waiting, scores * (1 - overlaps[best]), scores), waiting), None

    return jax.lax.scan(keep_best, (scores, jnp.ones(len(scores), bool)), length=len(scores))[0][0]
