"""The episodic model: a frozen extractor, a frozen objectness network and a comparison module.

Its variables have one entry for each part that it has: "backbone", "objectness" and "comparison". Adapting adds
"supports", with one row for each class.
"""

import abc
import dataclasses
from typing import Any, ClassVar, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from eninst_jax.errors import UserError
from eninst_jax.records import Placement, Size, Tree
from eninst_jax.semantic.comparison import Comparison, Episodes, Prediction


@dataclasses.dataclass(frozen=True, kw_only=True)
class Episodic(abc.ABC):
    """A family says what its three parts are. Everything that runs them is here."""

    name: ClassVar[str]
    task: ClassVar[Literal["semantic"]] = "semantic"

    # The side of the square input.
    size: int
    # "letterbox" is PFENet's way: it keeps a photo's shape, with sides that are multiples of 8, and pads with black.
    fit: Literal["stretch", "letterbox"] = "stretch"
    backbone: Any
    # None leaves objectness out.
    objectness: Any
    # None makes this the objectness network alone, with "object" as its one class.
    comparison: Any
    # The control that reads objectness from the labels. It can be trained and scored on episodes, but not adapted.
    true_objectness: bool = False
    # The classes whose labels trained any part. Training fills this in, and scoring refuses to call them novel.
    trained_on: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.size < 16:
            raise UserError(f"size is {self.size}, but must be 16 or more")
        if self.objectness is None and self.comparison is None:
            raise UserError("the model has neither objectness nor comparison. Give it one or both.")
        if self.objectness is not None and self.true_objectness:
            raise UserError("the model has both an objectness network and true_objectness. Choose one.")

    @abc.abstractmethod
    def extract(self, backbone: Tree, images: UInt8[Array, "b h w 3"]) -> Float[Array, "b y x *channels"]:
        """The features that queries and supports are compared by."""

    @abc.abstractmethod
    def objectness_network(self) -> nn.Module: ...

    @abc.abstractmethod
    def objectness_input(self, images: UInt8[Array, "b h w 3"], features: Array | None) -> Array: ...

    @abc.abstractmethod
    def comparison_network(self, backbone: Tree) -> Comparison: ...

    @property
    def needs_features(self) -> bool:
        return True

    @property
    def guided(self) -> bool:
        return self.true_objectness or self.objectness is not None

    @property
    def stores_supports(self) -> bool:
        """Whether any number of supports condenses to arrays of one size."""
        return True

    def place(self, size: Size) -> Placement:
        canvas = (self.size, self.size)
        if self.fit == "stretch":
            return Placement(canvas, canvas)
        height, width = (max(side * self.size // max(size) // 8 * 8, 8) for side in size)
        return Placement((height, width), canvas)

    def init_heads(self, key: PRNGKeyArray, backbone: Tree) -> Tree:
        """New variables for the objectness network and the comparison module."""
        objectness_key, comparison_key = jax.random.split(key)
        images, variables = jnp.zeros((1, self.size, self.size, 3), jnp.uint8), {}
        features = self.extract(backbone, images) if self.needs_features else None
        if self.objectness is not None:
            inputs = self.objectness_input(images, features)
            variables["objectness"] = self.objectness_network().init(objectness_key, inputs)
        if self.comparison is not None and features is not None:
            guide = jnp.zeros(images.shape[:3]) if self.guided else None
            episodes = Episodes(images, features, guide, features[None], images[None, ..., 0], jnp.ones(1, int))
            variables["comparison"] = self.comparison_network(backbone).init(comparison_key, episodes)
        return variables

    def objectness_logits(self, objectness: Tree, images: UInt8[Array, "b h w 3"], features: Array | None) -> Array:
        """[b, rows, columns] logits that tile the images, from the frozen network whose variables are given."""
        return self.objectness_network().apply(objectness, self.objectness_input(images, features))  # type: ignore[return-value]

    def summarize(self, variables: Tree, features: Array, masks: UInt8[Array, "n h w"]) -> Tree:
        """What each support says of its class. Masks are 1 on it, 0 on background and IGNORE_LABEL elsewhere."""
        return self._run(variables, "summarize", features, masks)

    def condense(self, variables: Tree, summaries: Tree) -> Tree:
        """From one class's summaries, or from their sum as a single row, to its row of "supports"."""
        batch = self._run(variables, "condense", jax.tree.map(lambda x: x[None], summaries))
        return jax.tree.map(lambda x: x[0], batch)

    def prepare(self, variables: Tree, images: Array, features: Array, objects: Array | None = None) -> Tree:
        """The work on queries that all classes share. `objects` is the true objectness, for a model that takes it."""
        if self.objectness is not None:
            objects = nn.sigmoid(self.objectness_logits(variables["objectness"], images, features))
        return self._run(variables, "prepare", images, features, objects)

    def compare(
        self, variables: Tree, queries: Tree, supports: Tree, canvas: Size, target: Int[Array, ""] | int = -1
    ) -> Prediction:
        """One class against the rest, on a grid that tiles the canvas."""
        batch = jax.tree.leaves(queries)[0].shape[0]
        supports, targets = jax.tree.map(lambda x: jnp.broadcast_to(x, (batch, *jnp.shape(x))), (supports, target))
        found = self._run(variables, "compare", queries, supports, targets)
        network = self.comparison_network(variables["backbone"])
        logits = network.enlarge(found.logits[..., None], canvas)[..., 0] if network.corners_aligned else found.logits
        return Prediction(logits, likeness=found.likeness)

    def segment(
        self, variables: Tree, images: UInt8[Array, "b h w 3"], contents: Int[Array, "b 2"]
    ) -> Float[Array, "b rows columns labels"]:
        if self.comparison is not None and "supports" not in variables:
            raise UserError("this base model has no classes yet. Teach it some with `eninst adapt --task semantic`.")
        features = self.extract(variables["backbone"], images) if self.needs_features else None
        if self.comparison is None or features is None:
            logits = self.objectness_logits(variables["objectness"], images, features)[None]
        else:
            queries, canvas = self.prepare(variables, images, features), (images.shape[1], images.shape[2])
            found = jax.lax.map(lambda row: self.compare(variables, queries, row, canvas), variables["supports"])
            logits = found.logits if found.likeness is None else found.logits + (found.likeness - found.likeness.max(0))
        return jnp.pad(jnp.moveaxis(logits, 0, -1), ((0, 0), (0, 0), (0, 0), (1, 0)))

    def _run(self, variables: Tree, method: str, *arguments: Tree) -> Tree:
        return self.comparison_network(variables["backbone"]).apply(variables["comparison"], *arguments, method=method)
