"""The small U-Net that both mask stages run once for each instance."""

import flax.linen as nn
from jaxtyping import Array, Float


def fold(x: Float[Array, "n h w c"]) -> Float[Array, "n h/2 w/2 4*c"]:
    """Moves each 2x2 block into the channels. With a dense layer it is a strided convolution, but trains faster."""
    n, h, w, c = x.shape
    return x.reshape(n, h // 2, 2, w // 2, 2 * c).swapaxes(2, 3).reshape(n, h // 2, w // 2, 4 * c)


def unfold(x: Float[Array, "n h w c"]) -> Float[Array, "n 2*h 2*w c/4"]:
    n, h, w, c = x.shape
    return x.reshape(n, h, w, 2, c // 2).swapaxes(2, 3).reshape(n, 2 * h, 2 * w, c // 4)


class UNet(nn.Module):
    """Each width after the first halves the grid, whose sides must divide accordingly."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Float[Array, "n h w c"]) -> tuple[Float[Array, "n h w c"], Float[Array, "n summary"]]:
        """Gives the output maps and a summary of the coarsest level."""
        half_gain = nn.initializers.variance_scaling(0.5, "fan_in", "normal")

        def block(x: Array, name: str) -> Array:
            return x + nn.Conv(x.shape[-1], (3, 3), kernel_init=half_gain, name=name)(nn.relu(x))

        skips = []
        for level, width in enumerate(self.widths):
            if level:
                skips.append(x)
                x = nn.Dense(width, name=f"down{level}")(nn.relu(fold(x)))
            x = block(x, f"encode{level}")
        summary = nn.LayerNorm(name="summary_norm")(x.max((1, 2)) + x.mean((1, 2)))
        for level, skip in reversed(list(enumerate(skips))):
            lifted = nn.Dense(4 * skip.shape[-1], kernel_init=half_gain, name=f"up{level}")(nn.relu(x))
            x = block(skip + unfold(lifted), f"decode{level}")
        return nn.relu(x), summary
