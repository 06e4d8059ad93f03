"""The compact model's comparison: closed-form classifiers from the supports, read by a head that sees no class.

The head's inputs say only how alike tokens are, so a few hundred base images are enough to train it.
"""

from typing import ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Float, Int, UInt8

from eninst_jax.backbones.layers import conv
from eninst_jax.ops.resize import adaptive_average
from eninst_jax.ops.vectors import unit
from eninst_jax.records import Size, Tree
from eninst_jax.semantic.comparison import Comparison, Prediction
from eninst_jax.semantic.upsampling import FACTOR, NeighbourWeights, upsample

# A support whose target covers this many tokens counts half as much as one with a large target.
_HALF_TRUSTED_TOKENS = 4.0
# The weight of the target's tokens in the regression, against the background's.
_TARGET_WEIGHT = 0.3
# Logits for each unit of cosine. The head is as sure of a dog on a cat as of a cat there, and prototypes are not.
_LIKENESS_GAIN = 40.0


def _shares(weights: Float[Array, "b n"]) -> Float[Array, "b n"]:
    return weights / (weights.sum(1, keepdims=True) + 1e-12)


class Round(nn.Module):
    """Mixes each token's state with that of alike tokens, of the query's likely target, and of its neighbours."""

    dilation: int

    @nn.compact
    def __call__(self, x: Float[Array, "b n c"], queries: Tree, grid: Size) -> Float[Array, "b n c"]:
        width, tokens = x.shape[-1], queries["tokens"]
        y = nn.LayerNorm(name="norm1")(x)
        # The query's own confident tokens are a better support than any other image.
        belief = nn.Dense(1, name="belief")(y)
        pools = jnp.concatenate([nn.softmax(belief, 1), nn.softmax(nn.log_sigmoid(-belief), 1)], -1)
        likeness = 4 * tokens @ unit(pools.mT @ tokens).mT
        mixed = nn.Dense(width, name="mix")(jnp.concatenate([y, queries["affinity"] @ y, likeness], -1))
        overall = nn.Dense(width, name="overall")(jax.lax.collapse(pools.mT @ y, 1))
        x += nn.Dense(width, name="out")(nn.gelu(mixed + overall[:, None]))
        y = nn.gelu(nn.LayerNorm(name="norm2")(x)).reshape(-1, *grid, width)
        return x + conv(width, 3, dilation=self.dilation, name="conv")(y).reshape(x.shape)


class Head(nn.Module):
    width: int
    dilations: tuple[int, ...]

    @nn.compact
    def __call__(self, queries: Tree, supports: Tree, grid: Size) -> Float[Array, "b y x"]:
        scores = queries["tokens"] @ supports["filters"].mT
        scores = jnp.concatenate([scores, queries["affinity"] @ scores], -1)
        # How high a class scores varies from query to query far more than where it scores highest.
        relative = scores / jnp.maximum(scores.max(1, keepdims=True), 0.05)
        x = nn.Dense(self.width, name="maps")(jnp.concatenate([4 * scores, 2 * relative, *queries["guides"]], -1))
        overall = jnp.concatenate([supports["traits"], 4 * scores.max(1)], -1)
        x += nn.Dense(self.width, kernel_init=nn.initializers.zeros, name="overall")(overall)[:, None]
        for i, dilation in enumerate(self.dilations):
            x = Round(dilation, name=f"round{i}")(x, queries, grid)
        return nn.Dense(1, name="logits")(nn.LayerNorm(name="norm")(x)).reshape(-1, *grid)


class RidgeComparison(Comparison):
    corners_aligned: ClassVar[bool] = False

    # (taps, channels) of a token.
    token_shape: tuple[int, int]
    width: int
    dilations: tuple[int, ...]
    penalty: float
    sharpness: float
    objectness_odds: float
    offset: float

    def setup(self) -> None:
        self.centre = self.variable("batch_stats", "centre", jnp.zeros, self.token_shape)
        self.head, self.neighbours = Head(self.width, self.dilations), NeighbourWeights()

    def _directions(self, features: Float[Array, "b y x taps c"], tap: int) -> Float[Array, "b n c"]:
        return unit(jax.lax.collapse(features[..., tap, :], 1, 3) - self.centre.value[tap])

    def summarize(self, features: Array, masks: UInt8[Array, "n h w"], *, train: bool = False) -> Tree:
        tokens, grid = self._directions(features, -1), (features.shape[1], features.shape[2])
        target, background = (
            jax.lax.collapse(adaptive_average((masks == value).astype(jnp.float32)[..., None], grid), 1)
            for value in (1, 0)
        )
        trust = target.sum(1, keepdims=True) / (target.sum(1, keepdims=True) + _HALF_TRUSTED_TOKENS)
        # Tokens that straddle the outline count for little on either side.
        target, background = _shares(target**2), _shares(background * (1 - target))
        weighted = tokens * (background + _TARGET_WEIGHT * target)[..., None]
        return {
            "target": trust * jnp.einsum("bn,bnc->bc", target, tokens),
            "background": jnp.einsum("bn,bnc->bc", background, tokens),
            "moments": jnp.matmul(weighted.mT, tokens, precision="highest"),
            "trust": trust,
            "images": jnp.ones_like(trust),
        }

    def condense(self, summaries: Tree) -> Tree:
        sums = jax.tree.map(lambda terms: terms.sum(1), summaries)
        target = sums["target"] / jnp.maximum(sums["trust"], 1e-6)
        background, moments = sums["background"] / sums["images"], sums["moments"] / sums["images"][..., None]
        ridge = self.penalty / target.shape[-1] * jnp.eye(target.shape[-1])
        regression = cho_solve(cho_factor(moments + ridge, lower=True), target[..., None])[..., 0]
        filters = unit(jnp.stack([regression, target, background], 1))
        own_scores = [2 * jnp.einsum("bfc,bc->bf", filters, mean) for mean in (target, background)]
        return {"filters": filters, "traits": jnp.concatenate([*own_scores, 2 / (1 + sums["trust"])], -1)}

    def prepare(self, images: Array, features: Array, objectness: Array | None, *, train: bool = False) -> Tree:
        early, grid = self._directions(features, 0), (features.shape[1], features.shape[2])
        if train and not self.is_initializing():
            self.centre.value = 0.99 * self.centre.value + 0.01 * features.mean((0, 1, 2))
        if objectness is not None and not train:
            objectness = self.objectness_odds * objectness / (1 + (self.objectness_odds - 1) * objectness)
        guides = [] if objectness is None else [adaptive_average(objectness[..., None], grid)]
        # Cosines are at most 1, so this softmax needs no pass to find the maximum.
        affinity = jnp.exp(self.sharpness * (early @ early.mT - 1))
        return {
            "tokens": self._directions(features, -1),
            "affinity": affinity / affinity.sum(-1, keepdims=True),
            "guides": [jax.lax.collapse(2 * guide - 1, 1, 3) for guide in guides],
            "neighbours": self.neighbours(images, grid),
        }

    def compare(self, queries: Tree, supports: Tree, targets: Int[Array, " b"], *, train: bool = False) -> Prediction:
        weights = queries["neighbours"]
        grid = (weights.shape[2] // FACTOR, weights.shape[3] // FACTOR)
        logits = upsample(self.head(queries, supports, grid), weights) + (0 if train else self.offset)
        cosines = queries["affinity"] @ (queries["tokens"] @ supports["filters"][:, 1, :, None])
        return Prediction(logits, likeness=upsample(_LIKENESS_GAIN * cosines.reshape(-1, *grid), weights))
