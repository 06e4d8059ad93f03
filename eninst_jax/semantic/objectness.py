"""Objectness networks: for each place in a query, the logit that it lies on an object of any class."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from eninst_jax.backbones.layers import conv
from eninst_jax.backbones.resnet import conv_norm
from eninst_jax.ops.color import normalize_imagenet
from eninst_jax.ops.resize import resize_half_pixel
from eninst_jax.semantic.conv_backbone import ConvBackbone, joined_branches


class Decoder(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "b h w c"], *, train: bool = False) -> Float[Array, "b h w 2"]:
        x = nn.relu(conv_norm(x, x.shape[-1] // 4, 3, ("conv", "norm"), train=train))
        return conv(2, 1, kernel_init=nn.initializers.he_normal(), name="classifier")(x)


class ImageObjectness(nn.Module):
    """The paper's: a whole segmentation network of its own, with logits at the image's size."""

    backbone: ConvBackbone

    @nn.compact
    def __call__(self, images: UInt8[Array, "b h w 3"], *, train: bool = False) -> Float[Array, "b h w"]:
        trunk = self.backbone.network(upsampling="bilinear", name="trunk")(normalize_imagenet(images), train=train)
        features = joined_branches(trunk, like=0) if self.backbone.kind == "hrnet" else trunk["layer4"]
        background, anything = jnp.split(Decoder(name="decoder")(features, train=train), 2, -1)
        return resize_half_pixel(anything - background, (images.shape[1], images.shape[2]))[..., 0]


class TokenObjectness(nn.Module):
    """The compact model's: a small head on the extractor's tokens, with logits on their grid."""

    width: int
    dropout: float

    @nn.compact
    def __call__(self, tokens: Float[Array, "b y x taps c"], *, train: bool = False) -> Float[Array, "b y x"]:
        x = tokens.reshape(*tokens.shape[:3], -1)
        # Dropping the same channels all over an image keeps the head from leaning on any class's own.
        x = nn.Dropout(self.dropout, broadcast_dims=(1, 2), deterministic=not train)(x)
        x = nn.gelu(nn.LayerNorm(name="norm")(nn.Dense(self.width, name="projection")(x)))
        x += nn.gelu(conv(self.width, 3, name="conv")(x))
        return nn.Dense(1, name="classifier")(x)[..., 0]
