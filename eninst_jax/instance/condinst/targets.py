"""What each location of one image should predict, and which positives also train a mask."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from eninst_jax.instance.condinst.locations import Locations
from eninst_jax.instance.condinst.masks import MASK_STRIDE
from eninst_jax.ops.boxes import box_area

# Level i takes the locations whose farthest box side is between entries i and i + 1, in pixels.
_REACHES = (-1.0, 64.0, 128.0, 256.0, 512.0, float("inf"))
# In strides.
_CENTER_RADIUS = 1.5


class Targets(NamedTuple):
    """On background, `instances` is -1, `centerness` is 0, and `distances` are ones, which keeps gradients finite."""

    instances: Int[Array, "*b l"]
    distances: Float[Array, "*b l 4"]
    centerness: Float[Array, "*b l"]


def assign(
    locations: Locations,
    within: Bool[Array, " l"],
    boxes: Float[Array, "g 4"],
    centers: Float[Array, "g 2"],
    taught: Bool[Array, " g"],
) -> Targets:
    """Gives each location the smallest object whose centre is near it and whose size suits its level."""
    sides = _side_distances(locations.points[:, None], boxes[None])
    near = abs(locations.points[:, None] - centers[None]).max(-1) < _CENTER_RADIUS * locations.strides[:, None]
    low, high = (jnp.array(_REACHES)[locations.levels + end, None] for end in (0, 1))
    suited = (sides.min(-1) > 0) & (sides.max(-1) >= low) & (sides.max(-1) <= high)
    candidates = near & suited & taught[None] & within[:, None]
    instances, positive = jnp.where(candidates, box_area(boxes)[None], jnp.inf).argmin(-1), candidates.any(-1)

    distances = _side_distances(locations.points, boxes[instances]) / locations.strides[:, None]
    distances = jnp.where(positive[:, None], distances, 1)
    before, after = distances[:, :2], distances[:, 2:]
    centerness = jnp.sqrt((jnp.minimum(before, after) / jnp.maximum(before, after)).prod(-1))
    return Targets(jnp.where(positive, instances, -1), distances, jnp.where(positive, centerness, 0))


def covered(locations: Locations, boxes: Float[Array, "g 4"], counted: Bool[Array, " g"]) -> Bool[Array, " l"]:
    """The locations inside any of the counted boxes."""
    return ((_side_distances(locations.points[:, None], boxes[None]).min(-1) >= 0) & counted[None]).any(-1)


def filled_box_centers(boxes: Float[Array, "g 4"], extent: Int[Array, " 2"]) -> Float[Array, "g 2"]:
    first, last = _filled_pixels(boxes, extent)
    return (first + last) / 2


def filled_boxes(boxes: Float[Array, "g 4"], extent: Int[Array, " 2"], size: tuple[int, ...]) -> Bool[Array, "g h w"]:
    """The boxes as masks on a grid of this size at the masks' stride."""
    first, last = _filled_pixels(boxes, extent)

    def span(axis: int, cells: int) -> Array:
        pixels = MASK_STRIDE * jnp.arange(cells)[None] + MASK_STRIDE // 2
        return (pixels >= first[:, axis, None]) & (pixels <= last[:, axis, None])

    return span(1, size[0])[:, :, None] & span(0, size[1])[:, None, :]


def random_positives(
    key: PRNGKeyArray, instances: Int[Array, " l"], count: int
) -> tuple[Int[Array, " n"], Bool[Array, " n"]]:
    """CondInst's rule: up to `count` at random. Gives locations, and which of them are real."""
    draws = jnp.where(instances >= 0, jax.random.uniform(key, instances.shape), -1)
    draws, chosen = jax.lax.top_k(draws, min(count, len(instances)))
    return chosen, draws >= 0


def best_positives(
    quality: Float[Array, " l"], instances: Int[Array, " l"], count: int, objects: int
) -> tuple[Int[Array, " n"], Bool[Array, " n"]]:
    """BoxInst's rule: objects share `count` equally, get at least one each, and take their best locations."""
    places = jnp.arange(len(instances))
    owners, _, order = jax.lax.sort((instances, -quality, places), num_keys=2)
    starts = owners != jnp.concatenate([jnp.array([-1]), owners[:-1]])
    ranks = places - jax.lax.cummax(jnp.where(starts, places, 0))
    kept = (owners >= 0) & (ranks < jnp.maximum(count // jnp.maximum(starts.sum(), 1), 1))
    real, chosen = jax.lax.top_k(kept.astype(jnp.float32), min(max(count, objects), len(instances)))
    return order[chosen], real > 0


def _side_distances(points: Array, boxes: Array) -> Array:
    return jnp.concatenate([points - boxes[..., :2], boxes[..., 2:] - points], axis=-1)


def _filled_pixels(boxes: Array, extent: Array) -> tuple[Array, Array]:
    """The first and last (x, y) of a box as BoxInst fills it: rounded down, with both ends included."""
    return jnp.floor(boxes[:, :2]), jnp.minimum(jnp.floor(boxes[:, 2:]), extent[None, ::-1] - 1)
