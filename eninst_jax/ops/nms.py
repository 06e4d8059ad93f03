"""Greedy non-maximum suppression with fixed shapes. Each kept candidate costs one pass over the others."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from eninst_jax.ops.boxes import box_iou


def suppress(
    scores: Float[Array, " n"],
    overlaps: Callable[[Int[Array, ""]], Float[Array, " n"]],
    *,
    threshold: float,
    count: int,
    labels: Int[Array, " n"] | None = None,
) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """The indices of the best `count` survivors by falling score, and which of those rows are real.

    `overlaps(i)` is candidate i's overlap with each candidate; for a matrix, pass `lambda i: matrix[i]`. A kept
    candidate removes those with its label that it overlaps by more than `threshold`. Padding has a score of -inf.
    """

    def keep_best(live: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        best = live.argmax()
        beaten = overlaps(best) > threshold
        if labels is not None:
            beaten &= labels == labels[best]
        return jnp.where(beaten | (jnp.arange(len(live)) == best), -jnp.inf, live), (best, live[best] > -jnp.inf)

    return jax.lax.scan(keep_best, scores, length=count)[1]


def suppress_boxes(
    scores: Float[Array, " n"],
    boxes: Float[Array, "n 4"],
    *,
    threshold: float,
    count: int,
    labels: Int[Array, " n"] | None = None,
) -> tuple[Int[Array, " count"], Bool[Array, " count"]]:
    """`suppress` by the IoU of xyxy boxes, with no n x n matrix."""
    return suppress(
        scores, lambda i: box_iou(boxes[i][None], boxes)[0], threshold=threshold, count=count, labels=labels
    )
