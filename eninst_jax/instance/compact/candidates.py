"""Choosing where to look, and dropping what was found twice."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from eninst_jax.records import Size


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
        nearness = jnp.exp(-jnp.square(cells - cells[best]).sum(-1) / 10)
        # Novelty has a floor, or the first few of many alike objects would leave no seeds for the rest.
        lowered = (left * (1 - nearness * alike)).at[best].set(0), (novelty * (1 - 0.15 * alike)).clip(min=0.4)
        return lowered, (best, left[best] * novelty[best])

    return jax.lax.scan(pick, (priorities, jnp.ones_like(priorities)), length=count)[1]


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
