"""The losses of FCOS, CondInst and BoxInst. None reduces over instances, so that callers can leave padding out."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Shaped

from eninst_jax.ops.edges import edge_ends, squared_distances


def focal_loss(logits: Float[Array, "*shape"], targets: Shaped[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Per element, with alpha 0.25 and gamma 2. A target between 0 and 1 blends the losses of the two."""
    p, targets = jax.nn.sigmoid(logits), targets.astype(logits.dtype)
    miss = jax.nn.softplus(logits)
    return 0.25 * targets * (1 - p) ** 2 * (miss - logits) + 0.75 * (1 - targets) * p**2 * miss


def giou_loss(predicted: Float[Array, "*batch 4"], target: Float[Array, "*batch 4"]) -> Float[Array, "*batch"]:
    """1 - GIoU of boxes given as distances (left, top, right, bottom) from a shared point. Targets need an area."""

    def area(sides: Array) -> Array:
        return (sides[..., 0] + sides[..., 2]) * (sides[..., 1] + sides[..., 3])

    overlap, hull = area(jnp.minimum(predicted, target)), area(jnp.maximum(predicted, target))
    union = area(predicted) + area(target) - overlap
    return 1 - (overlap + 1) / (union + 1) + (hull - union) / hull


def dice_loss(probabilities: Float[Array, "*batch h w"], masks: Shaped[Array, "*batch h w"]) -> Float[Array, "*batch"]:
    """To leave cells out, zero them in both arguments."""
    masks = masks.astype(probabilities.dtype)
    overlap, total = (probabilities * masks).sum((-2, -1)), (probabilities**2 + masks**2).sum((-2, -1))
    return 1 - 2 * overlap / (total + 1e-5)


def projection_loss(
    probabilities: Float[Array, "*batch h w"], inside: Shaped[Array, "*batch h w"]
) -> Float[Array, "*batch"]:
    """How far a mask's shadows on the two axes are from those of its filled box, `inside`."""
    across, down = (dice_loss(probabilities.max(a, keepdims=True), inside.max(a, keepdims=True)) for a in (-2, -1))
    return across + down


def color_similarities(lab: Float[Array, "*batch h w 3"], dilation: int = 2) -> list[Array]:
    """For each direction of `edge_ends`. The distance is not squared: this follows BoxInst, not ENInst's Eq. 3."""
    return [jnp.exp(-jnp.sqrt(squared) / 2) for squared in squared_distances(lab, dilation)]


def disagreements(logits: Float[Array, "*batch h w"], dilation: int = 2) -> list[Array]:
    """For each direction of `edge_ends`, -log of the probability that an edge's two ends get the same label."""
    # p q + (1 - p)(1 - q) = (1 + e^(a + b)) / ((1 + e^a)(1 + e^b)), which needs one softplus a cell and one an edge.
    ends = zip(edge_ends(logits, dilation), edge_ends(jax.nn.softplus(logits), dilation), strict=True)
    return [soft_a + soft_b - jax.nn.softplus(a + b) for (a, b), (soft_a, soft_b) in ends]


def pairwise_loss(
    logits: Float[Array, "*batch h w"],
    inside: Bool[Array, "*#batch h w"],
    lab: Float[Array, "*#batch h w 3"],
    valid: Bool[Array, "*#batch h w"],
    *,
    dilation: int = 2,
    threshold: float = 0.3,
) -> tuple[Float[Array, "*batch"], Float[Array, "*#batch"]]:
    """The sum and the count over edges from a cell `inside` the box to a `valid` neighbour of similar colour.

    The loss is the sum of all instances' sums over the sum of their counts.
    """
    total = count = jnp.zeros((), logits.dtype)
    for loss, similarity, (inside_a, inside_b), (valid_a, valid_b) in zip(
        disagreements(logits, dilation),
        color_similarities(lab, dilation),
        edge_ends(inside, dilation),
        edge_ends(valid, dilation),
        strict=True,
    ):
        senses = (inside_a & valid_b).astype(logits.dtype) + (inside_b & valid_a).astype(logits.dtype)
        weight = jnp.where(similarity >= threshold, senses, 0)
        total, count = total + (weight * loss).sum((-2, -1)), count + weight.sum((-2, -1))
    return total, count
