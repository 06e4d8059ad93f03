"""DENet's comparison: the prototype takes the target's row in a learned table of classes."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from eninst_jax.backbones.layers import BatchNorm
from eninst_jax.ops.resize import resize_corners, resize_nearest
from eninst_jax.records import Tree
from eninst_jax.semantic.comparison import Comparison, Prediction
from eninst_jax.semantic.layers import atrous_branches, convolve, drop_channels, symmetric_uniform
from eninst_jax.semantic.prototypes import masked_average, mean_prototype, prototype_terms, target_cells


class Embedding(nn.Module):
    width: int

    @nn.compact
    def __call__(self, x: Float[Array, "b y x c"], *, train: bool) -> Float[Array, "b y x width"]:
        x = drop_channels(nn.relu(convolve(x, self.width, 3, "reduce", bias=True, dilation=2)), 0.5, train=train)
        overall = nn.relu(convolve(x.mean((1, 2), keepdims=True), self.width, 1, "overall", bias=True))
        branches = [
            *atrous_branches(x, train=train),
            jnp.broadcast_to(drop_channels(overall, 0.5, train=train), x.shape),
        ]
        x = nn.relu(convolve(jnp.concatenate(branches, -1), self.width, 1, "merge", bias=True))
        x = nn.Dropout(0.5, deterministic=not train)(x)
        return nn.relu(BatchNorm(name="norm")(convolve(x, self.width, 3, "conv"), train=train))


class Estimator(nn.Module):
    """Gates a support's channels, pools them under its mask and maps the result to a row of the table."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "n y x c"], cells: Float[Array, "n y x 1"], *, train: bool) -> Array:
        hidden = nn.relu(convolve((x * cells).mean((1, 2), keepdims=True), x.shape[-1], 1, "gate1", bias=True))
        gate = nn.Dropout(0.5, deterministic=not train)(convolve(hidden, x.shape[-1], 1, "gate2", bias=True))
        pooled = nn.sigmoid(gate) * masked_average(x, cells, 1e-3)[:, None, None]
        return convolve(pooled, self.features, 1, "map", bias=True)[:, 0, 0]


class DENet(Comparison):
    width: int
    # One for background and one for each class of the training data, novel ones included.
    rows: int
    # Objectness is one more channel of the query's features.
    guided: bool

    def setup(self) -> None:
        self.embedding, self.estimator = Embedding(self.width), Estimator(self.width + self.guided)
        self.table = self.param("table", symmetric_uniform(self.width**-0.5), (self.rows, self.width + self.guided))
        self.dropout = nn.Dropout(0.5)

    def summarize(self, features: Array, masks: UInt8[Array, "n h w"], *, train: bool = False) -> Tree:
        cells = target_cells(masks, (features.shape[1], features.shape[2]), resize_nearest)
        return prototype_terms(self.estimator(self.embedding(features, train=train), cells, train=train), cells)

    def condense(self, summaries: Tree) -> Tree:
        return {"prototype": mean_prototype(summaries)}

    def prepare(self, images: Array, features: Array, objectness: Array | None, *, train: bool = False) -> Tree:
        x = self.embedding(features, train=train)
        if objectness is None:
            return x
        return jnp.concatenate([x, resize_corners(objectness[..., None], (x.shape[1], x.shape[2]))], -1)

    def compare(self, queries: Tree, supports: Tree, targets: Int[Array, " b"], *, train: bool = False) -> Prediction:
        tables = self.dropout(
            jnp.broadcast_to(self.table, (*targets.shape, *self.table.shape)), deterministic=not train
        )
        known = jnp.einsum("byxc,brc->byxr", queries, tables)
        target = jnp.einsum("byxc,bc->byx", queries, supports["prototype"])
        replaced = (jnp.arange(self.rows) == targets[:, None])[:, None, None]
        rest = jnp.where(replaced, -jnp.inf, known).max(-1)
        return Prediction(target - rest, classes=jnp.where(replaced, target[..., None], known))
