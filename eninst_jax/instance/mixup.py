"""Manifold Mixup: blends each example's hidden features with a partner's, and its losses likewise."""

from collections.abc import Callable

import flax.struct
import jax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from eninst_jax.records import Tree


class Mixup(flax.struct.PyTreeNode):
    """One step's draw. Example `i` keeps `weight` of itself, and takes the rest from example `partners[i]`."""

    weight: Float[Array, ""]
    partners: Int[Array, " b"]

    def features(self, features: Float[Array, "b ..."]) -> Float[Array, "b ..."]:
        return (self.weight * features + (1 - self.weight) * features[self.partners]).astype(features.dtype)

    def loss(self, loss: Callable[[Tree], Array], targets: Tree) -> Array:
        """`loss` scores the mixed features' predictions against `targets`, whose leaves lead with the batch axis."""
        theirs = jax.tree.map(lambda leaf: leaf[self.partners], targets)
        return self.weight * loss(targets) + (1 - self.weight) * loss(theirs)


def draw_mixup(key: PRNGKeyArray, batch_size: int, *, alpha: float = 2.0) -> Mixup:
    """A weight from Beta(alpha, alpha), and a permutation of the batch."""
    weight_key, partner_key = jax.random.split(key)
    return Mixup(jax.random.beta(weight_key, alpha, alpha), jax.random.permutation(partner_key, batch_size))
