"""The feature pyramid of FCOS: P3 to P5 from a backbone's last three stages, and P6 and P7 from P5."""

import flax.linen as nn
from jaxtyping import Array, Float, Int

from eninst_jax.backbones.layers import conv
from eninst_jax.ops.extents import zero_outside

STRIDES = (8, 16, 32, 64, 128)


class FeaturePyramid(nn.Module):
    channels: int = 256

    @nn.compact
    def __call__(self, stages: list[Float[Array, "b _ _ _"]], extents: Int[Array, "b 2"]) -> list[Array]:
        """Every level is zero beyond each image's extent."""

        def layer(x: Array, size: int, name: str, level: int, stride: int = 1) -> Array:
            x = conv(self.channels, size, stride=stride, name=name)(x)
            return zero_outside(x, extents, 2**level)

        merged = {level: layer(x, 1, f"lateral{level}", level) for level, x in enumerate(stages, 3)}
        for level in (4, 3):
            merged[level] += merged[level + 1].repeat(2, 1).repeat(2, 2)
        p3, p4, p5 = (layer(x, 3, f"output{level}", level) for level, x in merged.items())
        p6 = layer(p5, 3, "output6", 6, stride=2)
        return [p3, p4, p5, p6, layer(nn.relu(p6), 3, "output7", 7, stride=2)]
