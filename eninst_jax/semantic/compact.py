"""The compact semantic model: two small heads on frozen DINOv2 tokens."""

import dataclasses
from typing import ClassVar

import flax.linen as nn
from jaxtyping import Array, Float, UInt8

from eninst_jax.backbones.dinov2 import PATCH, Dinov2
from eninst_jax.errors import UserError
from eninst_jax.records import Tree
from eninst_jax.semantic.comparison import Comparison
from eninst_jax.semantic.episodic import Episodic
from eninst_jax.semantic.objectness import TokenObjectness
from eninst_jax.semantic.ridge import RidgeComparison


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompactObjectness:
    width: int = 32
    dropout: float = 0.5


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompactComparison:
    width: int = 32
    # One round of mixing for each, with a convolution of this dilation.
    dilations: tuple[int, ...] = (1, 2, 1)
    # Of the ridge regression. 1 is the mean variance of a channel.
    penalty: float = 2.5
    # The inverse temperature of the softmax over cosines by which alike tokens share their state.
    sharpness: float = 8.0
    # Both heads are less sure of a new class than of those they trained on. Outside training, objectness's odds are
    # multiplied by the first of these, and the second is added to the logits.
    objectness_odds: float = 3.5
    offset: float = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompactSemantic(Episodic):
    name: ClassVar[str] = "compact-semantic"

    size: int = 448
    # Supports are compared by the last tap. The first gives the query's likeness to itself, and all feed objectness.
    backbone: Dinov2 = Dinov2(taps=(9, 12))
    objectness: CompactObjectness | None = CompactObjectness()
    comparison: CompactComparison | None = CompactComparison()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % PATCH:
            raise UserError(f"size is {self.size}, but must be a multiple of {PATCH}")

    def extract(self, backbone: Tree, images: UInt8[Array, "b h w 3"]) -> Float[Array, "b y x taps c"]:
        return self.backbone.tokens(backbone, images)

    def objectness_network(self) -> nn.Module:
        assert self.objectness
        return TokenObjectness(**dataclasses.asdict(self.objectness))

    def objectness_input(self, images: UInt8[Array, "b h w 3"], features: Array | None) -> Array:
        assert features is not None
        return features

    def comparison_network(self, backbone: Tree) -> Comparison:
        assert self.comparison
        return RidgeComparison((len(self.backbone.taps), self.backbone.width), **dataclasses.asdict(self.comparison))
