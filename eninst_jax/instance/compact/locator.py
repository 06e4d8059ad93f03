"""The first mask stage: from one token to a coarse mask of the object that it lies on."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from eninst_jax.instance.compact.scene import Scene
from eninst_jax.instance.compact.unet import UNet


class Locator(nn.Module):
    widths: tuple[int, ...] = (16, 32, 48, 64)

    @nn.compact
    def __call__(self, scene: Scene, seeds: Int[Array, " n"]) -> tuple[Float[Array, "n rows columns"], Array]:
        """Takes flat token indices. Gives mask logits, and the logit of each mask's expected IoU."""
        rows, columns = scene.grid
        shape = (len(seeds), rows, columns)
        dy = jnp.broadcast_to(jnp.arange(rows)[:, None] - (seeds // columns)[:, None, None], shape)
        dx = jnp.broadcast_to(jnp.arange(columns) - (seeds % columns)[:, None, None], shape)
        distance = jnp.hypot(dy, dx)
        color_gap = abs(scene.colors - scene.colors.reshape(-1, 3)[seeds, None, None]).mean(-1)
        cues = [jnp.tanh(dy / 8), jnp.tanh(dx / 8), 3 * jnp.exp(-distance), 2 * jnp.exp(-distance / 6)]
        cues.append(2 * jnp.exp(-color_gap / 25))
        evidence = scene.compare((distance == 0).astype(jnp.float32), jnp.ones(shape))

        x = nn.Dense(self.widths[0], name="evidence")(jnp.concatenate([evidence, jnp.stack(cues, -1)], -1))
        x += nn.Dense(self.widths[0], use_bias=False, name="context")(scene.context)
        x, summary = UNet(self.widths, name="unet")(x)
        logits = nn.Dense(1, kernel_init=nn.initializers.normal(0.02), name="mask")(x)[..., 0] - 3
        return logits, Quality(name="quality")(summary, logits)


class Quality(nn.Module):
    """The logit of a mask's IoU with the truth, from the network's summary and from how decided the mask is."""

    @nn.compact
    def __call__(self, summary: Float[Array, "n c"], logits: Float[Array, "n h w"]) -> Float[Array, " n"]:
        fixed = jax.lax.stop_gradient(logits)
        areas = jnp.stack([nn.sigmoid(2 * (fixed - level)).sum((1, 2)) for level in (-2, -1, 0, 1, 2)], -1) + 0.1
        stability = jnp.concatenate([4 * areas[:, 1:] / areas[:, :1] - 2, jnp.log(areas[:, 2:3]) / 3 - 1], -1)
        hidden = nn.Dense(32, name="summary")(0.3 * summary) + nn.Dense(32, name="stability")(stability)
        return nn.Dense(1, name="out")(nn.relu(hidden))[:, 0]
