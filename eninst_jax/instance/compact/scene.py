"""What is computed once an image, and the class-free evidence that it gives about any region of that image."""

import flax.linen as nn
import flax.struct
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from eninst_jax.backbones.dinov2 import PATCH
from eninst_jax.ops.vectors import unit
from eninst_jax.records import Size

_AFFINITY_TEMPERATURE = 0.1


class Scene(flax.struct.PyTreeNode):
    # Unit-length descriptions of the tokens: the backbone's layers, then the learned embeddings.
    spaces: tuple[Float[Array, "tokens _"], ...]
    # Symmetric. Divided by its total, each row is a distribution over the tokens that look most like this one.
    affinity: Float[Array, "tokens tokens"]
    affinity_totals: Float[Array, " tokens"]
    context: Float[Array, "rows columns c"]
    colors: Float[Array, "rows columns 3"]
    image: Float[Array, "h w 3"]

    @property
    def grid(self) -> Size:
        return self.context.shape[0], self.context.shape[1]

    def compare(
        self, inside: Float[Array, "n rows columns"], outside: Float[Array, "n rows columns"]
    ) -> Float[Array, "n rows columns evidence"]:
        """How much each token resembles a weighted region, and how much more than it resembles the surroundings."""
        count = len(inside)
        weights = jnp.concatenate([inside, outside]).reshape(2 * count, -1)
        weights /= weights.sum(-1, keepdims=True) + 1e-6
        maps = []
        for space in self.spaces:
            near, far = jnp.split(unit(weights @ space) @ space.T, 2)
            maps += [3 * near - 1.5, 3 * (near - far)]
        spread = weights[:count]
        for _ in range(2):
            spread = spread @ self.affinity / self.affinity_totals
            spread /= spread.max(-1, keepdims=True) + 1e-12
            maps.append(2 * jnp.sqrt(spread + 1e-4))
        return jnp.stack(maps, axis=-1).reshape(*inside.shape, -1)


class SceneEncoder(nn.Module):
    embeddings: int = 2
    embedding_width: int = 48
    context_width: int = 6

    @nn.compact
    def __call__(
        self, tokens: Float[Array, "rows columns taps width"], image: UInt8[Array, "h w 3"], *, dropout: float = 0.0
    ) -> Scene:
        rows, columns, taps, width = tokens.shape
        layers = [unit(tokens[:, :, tap].reshape(-1, width).astype(jnp.float32)) for tap in range(taps)]
        # Only this projection can learn what the base classes look like, so it is narrow and drops whole channels.
        features = self.embeddings * self.embedding_width + self.context_width
        kernel = self.param("kernel", nn.initializers.normal(taps**-0.5), (taps, width, features)) * (width**0.5 / 8)
        kernel = nn.Dropout(dropout, broadcast_dims=(2,), deterministic=False)(kernel)
        learned = self.param("bias", nn.initializers.zeros, (features,)) + sum(map(jnp.matmul, layers, kernel))
        embeddings = jnp.split(learned[:, self.context_width :], self.embeddings, axis=-1)

        # The cap keeps a token's likeness to itself from drowning its likeness to the others.
        alike = jnp.exp((jnp.minimum(layers[-1] @ layers[-1].T, 0.85) - 1) / _AFFINITY_TEMPERATURE)
        edges = [_edges(layer.reshape(rows, columns, width), axis) for layer in layers[1:] for axis in (0, 1)]
        projected = jnp.tanh(learned[:, : self.context_width] / 4).reshape(rows, columns, -1)
        pixels = image.astype(jnp.float32)
        return Scene(
            spaces=(*layers, *map(unit, embeddings)),
            affinity=alike,
            affinity_totals=alike.sum(-1),
            context=jnp.concatenate([projected, jnp.stack(edges, -1)], axis=-1),
            colors=pixels.reshape(rows, PATCH, -1).mean(1).reshape(rows, columns, PATCH, 3).mean(2),
            image=pixels,
        )


def _edges(layer: Float[Array, "rows columns width"], axis: int) -> Float[Array, "rows columns"]:
    """How unlike each token is to the next one along an axis."""
    following = jnp.minimum(jnp.arange(layer.shape[axis]) + 1, layer.shape[axis] - 1)
    return 3 - 4 * (layer * jnp.take(layer, following, axis, mode="clip")).sum(-1)
