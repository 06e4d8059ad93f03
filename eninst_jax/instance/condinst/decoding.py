"""From one image's dense predictions to its boxes."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from eninst_jax.instance.condinst.locations import level_sizes, pyramid_locations
from eninst_jax.ops.nms import suppress_boxes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Decoding:
    # On class probability times centerness, which is the square of the score.
    threshold: float = 0.05
    candidates_per_level: int = 1000
    nms_iou: float = 0.6


class Found(NamedTuple):
    """By falling score. Rows that are not `valid` are zeros."""

    boxes: Float[Array, "*b n 4"]
    scores: Float[Array, "*b n"]
    labels: Int[Array, "*b n"]
    locations: Int[Array, "*b n"]
    valid: Bool[Array, "*b n"]


def qualities(logits: Float[Array, "*b l classes"], centerness: Float[Array, "*b l"]) -> Float[Array, "*b l classes"]:
    return jax.nn.sigmoid(logits) * jax.nn.sigmoid(centerness)[..., None]


def decode(
    quality: Float[Array, "l classes"],
    distances: Float[Array, "l 4"],
    *,
    canvas: tuple[int, ...],
    count: int,
    settings: Decoding,
) -> Found:
    classes, start, best = quality.shape[1], 0, []
    for height, width in level_sizes(canvas):
        level = quality[start : start + height * width].ravel()
        values, indices = jax.lax.top_k(level, min(settings.candidates_per_level, len(level)))
        best.append((values, start + indices // classes, indices % classes))
        start += height * width
    values, places, labels = map(jnp.concatenate, zip(*best, strict=True))

    locations = pyramid_locations(canvas)
    points, reach = locations.points[places], distances[places] * locations.strides[places, None]
    boxes = jnp.concatenate([points - reach[:, :2], points + reach[:, 2:]], axis=-1)
    scores = jnp.where(values > settings.threshold, jnp.sqrt(values), -jnp.inf)
    kept, valid = suppress_boxes(scores, boxes, threshold=settings.nms_iou, count=count, labels=labels)
    scores, labels, places = (jnp.where(valid, field[kept], 0) for field in (scores, labels, places))
    return Found(jnp.where(valid[:, None], boxes[kept], 0), scores, labels, places, valid)
