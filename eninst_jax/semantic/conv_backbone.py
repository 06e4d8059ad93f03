"""The paper's three backbones, in their two roles: feature extractor, and trunk of the objectness network."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from eninst_jax.backbones.hrnet import HRNet, Upsampling
from eninst_jax.backbones.resnet import BLOCKS, ResNet
from eninst_jax.errors import UserError
from eninst_jax.ops.resize import resize_half_pixel


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvBackbone:
    kind: Literal["resnet", "hrnet"] = "resnet"
    # ImageNet weights under timm's keys: a hub name, a folder or a safetensors file. Empty starts at random.
    source: str = "timm/resnet50.tv_in1k"
    # ResNet: the blocks of each stage. HRNet: the blocks of a branch, then the modules of stages 2 to 4.
    blocks: tuple[int, ...] = BLOCKS[50]
    width: int = 64
    # PFENet's own ResNet: three convolutions in the stem, and each stage's first block dilated like the rest.
    deep_stem: bool = False

    def __post_init__(self) -> None:
        if len(self.blocks) != 4 or min(*self.blocks, self.width) < 1:
            raise UserError(
                f"a backbone has blocks {self.blocks} and width {self.width}. Give four counts, all over 0."
            )

    def network(self, *, stages: int = 4, upsampling: Upsampling = "nearest", name: str | None = None) -> nn.Module:
        """A ResNet at stride 8 with its first `stages` stages, or a whole HRNet."""
        if self.kind == "hrnet":
            return HRNet(self.width, self.blocks[0], self.blocks[1:], upsampling, name=name)
        deep = self.deep_stem
        return ResNet(self.blocks[:stages], self.width, deep, dilated=True, dilate_first_blocks=deep, name=name)


RESNET_50 = ConvBackbone()
RESNET_101 = ConvBackbone(source="timm/resnet101.tv_in1k", blocks=BLOCKS[101])
HRNET_W48 = ConvBackbone(kind="hrnet", source="timm/hrnet_w48.ms_in1k", blocks=(4, 1, 4, 3), width=48)


def joined_branches(branches: list[Array], like: int) -> Float[Array, "b y x c"]:
    """HRNet's branches side by side, on the grid of the one at position `like`."""
    _, rows, columns, _ = branches[like].shape
    return jnp.concatenate([resize_half_pixel(branch, (rows, columns)) for branch in branches], -1)
