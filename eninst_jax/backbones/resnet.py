"""Bottleneck ResNets, with modules named as torchvision names them."""

from typing import Any

import flax.linen as nn
from jaxtyping import Array, Float

from eninst_jax.backbones.layers import BatchNorm, conv

BLOCKS = {50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


def conv_norm(x: Array, features: int, size: int, names: tuple[str, str], *, train: bool, **options: Any) -> Array:
    """A convolution without bias and its BatchNorm, as two children of the calling module."""
    x = conv(features, size, use_bias=False, kernel_init=nn.initializers.he_normal(), name=names[0], **options)(x)
    return BatchNorm(name=names[1])(x, train=train)


class Bottleneck(nn.Module):
    width: int
    stride: int = 1
    dilation: int = 1
    stride_in_1x1: bool = False

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], *, train: bool = False) -> Float[Array, "b y x d"]:
        first, second = (self.stride, 1) if self.stride_in_1x1 else (1, self.stride)
        y = nn.relu(conv_norm(x, self.width, 1, ("conv1", "bn1"), train=train, stride=first))
        y = nn.relu(conv_norm(y, self.width, 3, ("conv2", "bn2"), train=train, stride=second, dilation=self.dilation))
        y = conv_norm(y, 4 * self.width, 1, ("conv3", "bn3"), train=train)
        if x.shape != y.shape or self.stride > 1:
            x = conv_norm(x, 4 * self.width, 1, ("downsample.0", "downsample.1"), train=train, stride=self.stride)
        return nn.relu(x + y)


class Stem(nn.Module):
    width: int
    deep: bool

    @nn.compact
    def __call__(self, x: Float[Array, "b h w 3"], *, train: bool = False) -> Float[Array, "b y x c"]:
        layers = [(self.width, 3), (self.width, 3), (2 * self.width, 3)] if self.deep else [(self.width, 7)]
        for i, (features, size) in enumerate(layers, 1):
            x = nn.relu(conv_norm(x, features, size, (f"conv{i}", f"bn{i}"), train=train, stride=2 if i == 1 else 1))
        return nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1)))


class Stage(nn.Module):
    blocks: int
    width: int
    stride: int
    # Of the first block, and of the others.
    dilations: tuple[int, int]
    stride_in_1x1: bool

    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], *, train: bool = False) -> Float[Array, "b y x d"]:
        for i in range(self.blocks):
            stride, dilation = (self.stride, self.dilations[0]) if i == 0 else (1, self.dilations[1])
            x = Bottleneck(self.width, stride, dilation, self.stride_in_1x1, name=str(i))(x, train=train)
        return x


class ResNet(nn.Module):
    """Gives "stem" and "layer1" onwards, one output for each entry of `blocks`."""

    blocks: tuple[int, ...] = BLOCKS[50]
    width: int = 64
    deep_stem: bool = False
    # The MSRA form strides in a block's first convolution, torchvision's in its second. The shapes are the same.
    stride_in_1x1: bool = False
    # Replaces the strides of layer3 and layer4 by dilation, for an output stride of 8.
    dilated: bool = False
    # PFENet dilates a stage's first block like the rest; torchvision gives it the previous stage's dilation.
    dilate_first_blocks: bool = False

    def setup(self) -> None:
        self.stem = Stem(self.width, self.deep_stem)
        for i, blocks in enumerate(self.blocks):
            stride, dilations = (2 if i else 1), (1, 1)
            if self.dilated and i >= 2:
                rate = 2 ** (i - 1)
                stride, dilations = 1, (rate if self.dilate_first_blocks else rate // 2, rate)
            setattr(self, f"layer{i + 1}", Stage(blocks, self.width * 2**i, stride, dilations, self.stride_in_1x1))

    def __call__(self, images: Float[Array, "b h w 3"], *, train: bool = False) -> dict[str, Array]:
        x = self.stem(images, train=train)
        outputs = {"stem": x}
        for number in range(1, len(self.blocks) + 1):
            x = outputs[f"layer{number}"] = self.stage(number, x, train=train)
        return outputs

    def stage(self, number: int, x: Float[Array, "b h w c"], *, train: bool = False) -> Float[Array, "b y x d"]:
        return getattr(self, f"layer{number}")(x, train=train)
