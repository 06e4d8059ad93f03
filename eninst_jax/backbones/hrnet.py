"""HRNetV2, with modules named as timm names them."""

from typing import Literal

import flax.linen as nn
from jaxtyping import Array, Float

from eninst_jax.backbones.resnet import Stage, conv_norm
from eninst_jax.ops.resize import resize_half_pixel, resize_nearest

Upsampling = Literal["nearest", "bilinear"]


def _numbered_conv_norm(x: Array, features: int, size: int, name: str, *, train: bool, stride: int = 1) -> Array:
    return conv_norm(x, features, size, (f"{name}.0", f"{name}.1"), train=train, stride=stride)


class BasicBlock(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], *, train: bool = False) -> Float[Array, "b h w c"]:
        y = nn.relu(conv_norm(x, x.shape[-1], 3, ("conv1", "bn1"), train=train))
        return nn.relu(x + conv_norm(y, x.shape[-1], 3, ("conv2", "bn2"), train=train))


class Exchange(nn.Module):
    """Residual blocks on each branch, after which every branch takes in all the others."""

    blocks: int
    upsampling: Upsampling

    @nn.compact
    def __call__(self, branches: list[Array], *, train: bool = False) -> list[Array]:
        branches = list(branches)
        for i in range(len(branches)):
            for block in range(self.blocks):
                branches[i] = BasicBlock(name=f"branches.{i}.{block}")(branches[i], train=train)

        def carry(source: int, target: int) -> Array:
            x, name = branches[source], f"fuse_layers.{target}.{source}"
            _, height, width, channels = branches[target].shape
            if source > target:
                resize = resize_nearest if self.upsampling == "nearest" else resize_half_pixel
                return resize(_numbered_conv_norm(x, channels, 1, name, train=train), (height, width))
            for step in range(target - source):
                last = step == target - source - 1
                x = _numbered_conv_norm(
                    x, channels if last else x.shape[-1], 3, f"{name}.{step}", train=train, stride=2
                )
                x = x if last else nn.relu(x)
            return x

        numbers = range(len(branches))
        return [nn.relu(sum(carry(source, target) for source in numbers)) for target in numbers]


class HRNet(nn.Module):
    """Gives the branches from fine to coarse, at strides 4, 8, 16 and 32. The defaults are W48's."""

    width: int = 48
    # The residual blocks of stage 1, and of each branch in each later module.
    blocks: int = 4
    # The modules of stage 2 onwards. Each stage adds a branch.
    modules: tuple[int, ...] = (1, 4, 3)
    # ImageNet weights were trained with "nearest"; segmentation networks use "bilinear".
    upsampling: Upsampling = "nearest"

    @nn.compact
    def __call__(self, images: Float[Array, "b h w 3"], *, train: bool = False) -> list[Array]:
        x = nn.relu(conv_norm(images, 64, 3, ("conv1", "bn1"), train=train, stride=2))
        x = nn.relu(conv_norm(x, 64, 3, ("conv2", "bn2"), train=train, stride=2))
        x = Stage(self.blocks, 64, 1, (1, 1), False, name="layer1")(x, train=train)
        branches = [nn.relu(_numbered_conv_norm(x, self.width, 3, "transition1.0", train=train))]
        for i, modules in enumerate(self.modules, 1):
            coarser = _numbered_conv_norm(x, self.width * 2**i, 3, f"transition{i}.{i}.0", train=train, stride=2)
            branches = [*branches, nn.relu(coarser)]
            for module in range(modules):
                branches = Exchange(self.blocks, self.upsampling, name=f"stage{i + 1}.{module}")(branches, train=train)
            x = branches[-1]
        return branches
