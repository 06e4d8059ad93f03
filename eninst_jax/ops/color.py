"""Colour conversions of RGB images."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Num

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)

_RGB_TO_XYZ = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_D65_WHITE = np.array([0.95047, 1.0, 1.08883])


def normalize_imagenet(rgb: Num[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    """From 0..255 to the zero mean and unit variance that ImageNet backbones expect."""
    return (rgb.astype(jnp.float32) - jnp.array(IMAGENET_MEAN)) / jnp.array(IMAGENET_STD)


def rgb_to_lab(rgb: Num[Array, "*batch 3"]) -> Float[Array, "*batch 3"]:
    """From sRGB in 0..255 to CIE Lab under D65, with L in 0..100."""
    unit = rgb.astype(jnp.float32) / 255
    linear = jnp.where(unit > 0.04045, ((unit + 0.055) / 1.055) ** 2.4, unit / 12.92)
    xyz = jnp.matmul(linear, jnp.asarray(_RGB_TO_XYZ.T / _D65_WHITE, jnp.float32), precision="highest")
    x, y, z = jnp.unstack(jnp.where(xyz > 0.008856, jnp.cbrt(xyz), 7.787 * xyz + 16 / 116), axis=-1)
    return jnp.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], axis=-1)
