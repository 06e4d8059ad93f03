"""The second mask stage: from a rough mask or a box to a dynamic mask head, in a window around the object.

Every window has the same number of cells, so small objects are seen magnified and large ones cost no more.
"""

import flax.linen as nn
import flax.struct
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from eninst_jax.backbones.dinov2 import PATCH
from eninst_jax.instance.compact.locator import Quality
from eninst_jax.instance.compact.scene import Scene
from eninst_jax.instance.compact.unet import UNet, fold, unfold
from eninst_jax.instance.mask_head import WIDTH, head_size, mask_logits
from eninst_jax.ops.resize import linear_weights, resize_half_pixel
from eninst_jax.ops.windows import box_coverage, crop_windows, mask_extents, to_cells

# Two relative coordinates, the U-Net's own logit, and the mask features.
_HEAD_CHANNELS = 2 + 1 + WIDTH
_COLOR_BINS = 4


class Prompts(flax.struct.PyTreeNode):
    """Rough objects on the token grid. One that `is_box` is known only by its box."""

    masks: Float[Array, "n rows columns"]
    boxes: Float[Array, "n 4"]
    is_box: Bool[Array, " n"]


def mask_prompts(masks: Float[Array, "n rows columns"]) -> Prompts:
    boxes = mask_extents(masks >= 0.45 * masks.max((1, 2), keepdims=True))
    return Prompts(masks, boxes, jnp.zeros(len(masks), bool))


def box_prompts(scene: Scene, boxes: Float[Array, "n 4"]) -> Prompts:
    """From boxes in pixels."""
    return Prompts(box_coverage(boxes / PATCH, scene.grid), boxes / PATCH, jnp.ones(len(boxes), bool))


class Outlines(flax.struct.PyTreeNode):
    # In pixels.
    windows: Float[Array, "n 4"]
    logits: Float[Array, "n cells cells"]
    # The logit of the expected IoU.
    quality: Float[Array, " n"]
    head_params: Float[Array, "n p"]
    head_inputs: Float[Array, "n cells cells channels"]
    rgb: Float[Array, "n cells cells 3"]


class Outliner(nn.Module):
    widths: tuple[int, ...] = (32, 48, 64, 80)
    cells: int = 48

    @nn.compact
    def __call__(self, scene: Scene, prompts: Prompts) -> Outlines:
        windows, cells = _windows(prompts.boxes, scene), self.cells
        around = box_coverage(windows + jnp.array([-1, -1, 1, 1]), scene.grid)
        evidence = scene.compare(prompts.masks**2, (around + 1e-3) * (1 - prompts.masks) ** 2)
        on_tokens = nn.Dense(self.widths[0] // 2, name="evidence")(evidence)
        on_tokens += nn.Dense(self.widths[0] // 2, use_bias=False, name="context")(scene.context)

        is_box = prompts.is_box[:, None, None]
        prior = jnp.where(
            is_box,
            box_coverage(to_cells(prompts.boxes, windows, cells), (cells, cells)),
            crop_windows(prompts.masks[..., None], windows, cells)[..., 0],
        )
        rgb = crop_windows(scene.image, windows * PATCH, cells)
        pixels = _pixel_cues(rgb, prior)
        priors = jnp.stack([jnp.where(is_box, 0, 4 * prior - 2), jnp.where(is_box, 2 * prior - 1, 0)], -1)
        magnification = jnp.log((windows[:, 2:] - windows[:, :2]) / 8)

        x = nn.Dense(self.widths[0], name="tokens")(crop_windows(on_tokens, windows, cells // 2))
        x += nn.Dense(self.widths[0], use_bias=False, name="pixels")(fold(jnp.concatenate([pixels, priors], -1)))
        x += nn.Dense(self.widths[0], use_bias=False, name="magnification")(magnification)[:, None, None]
        x, summary = UNet(self.widths, name="unet")(x)

        rough = resize_half_pixel(nn.Dense(1, kernel_init=nn.initializers.normal(0.02), name="mask")(x), (cells, cells))
        features = unfold(nn.Dense(4 * WIDTH, kernel_init=nn.initializers.normal(0.02), name="features")(x))
        features += 0.3 * nn.Dense(WIDTH, use_bias=False, name="detail")(pixels)
        axis = jnp.linspace(-1, 1, cells)
        coordinates = jnp.broadcast_to(jnp.stack(jnp.meshgrid(axis, axis), -1), (*prior.shape, 2))
        head_inputs = jnp.concatenate([coordinates, rough + 0.5 * priors[..., :1], features], -1)
        controller = nn.Dense(
            head_size(_HEAD_CHANNELS), kernel_init=nn.initializers.zeros, bias_init=_passing_head, name="controller"
        )
        head_params = controller(0.03 * summary)
        logits = jax.vmap(mask_logits)(head_params, head_inputs)
        return Outlines(
            windows * PATCH, logits, Quality(name="quality")(summary, logits), head_params, head_inputs, rgb
        )


def _windows(boxes: Float[Array, "n 4"], scene: Scene) -> Float[Array, "n 4"]:
    margins = 0.1 * (boxes[:, 2:] - boxes[:, :2]) + 0.7
    grown = jnp.concatenate([boxes[:, :2] - margins, boxes[:, 2:] + margins], -1)
    return grown.clip(0, jnp.tile(jnp.array(scene.grid[::-1]), 2))


def _pixel_cues(rgb: Float[Array, "n h w 3"], prior: Float[Array, "n h w"]) -> Float[Array, "n h w 6"]:
    """Colours relative to the window's own, their edges, and how much each colour belongs to the rough mask."""
    red, green, blue = jnp.unstack(rgb, axis=-1)
    colors = jnp.stack([(red + green + blue) / 3, red - green, (red + green) / 2 - blue], -1)
    colors -= colors.mean((1, 2), keepdims=True)
    colors /= jnp.sqrt(jnp.square(colors).mean((1, 2), keepdims=True) + 8.0**2)

    # A soft histogram of the colours under the rough mask, over one of the whole window's.
    bins = linear_weights((jnp.tanh(0.7 * colors) + 1) * (_COLOR_BINS - 1) / 2, _COLOR_BINS)
    light, warm, cool = jnp.unstack(bins.reshape(len(rgb), -1, 3, _COLOR_BINS), axis=2)
    hue = (warm[..., None] * cool[..., None, :]).reshape(*light.shape[:2], -1)
    weighted = jnp.concatenate([light * prior.reshape(len(rgb), -1, 1), light], -1)
    inside, everywhere = jnp.split(jnp.einsum("npl,nph->nlh", weighted, hue), 2, axis=1)
    share = (jnp.einsum("nph,nlh->npl", hue, inside / (everywhere + 1e-3)) * light).sum(-1).reshape(prior.shape)

    padded = jnp.pad(colors, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="edge")
    steps = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1], padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2])
    edges = [jnp.log1p(2 * jnp.square(step).sum(-1)) for step in steps]
    return jnp.concatenate([colors, jnp.stack([5 * (share - prior.mean((1, 2), keepdims=True)), *edges], -1)], -1)


def _passing_head(key: PRNGKeyArray, shape: tuple[int, ...], dtype: type) -> Array:
    """A mask head whose first two units pass the U-Net's logit through, so that training starts from that logit."""
    signs = jnp.array([1.0, -1.0])
    first = jnp.zeros((WIDTH, _HEAD_CHANNELS)).at[:2, 2].set(signs).at[2:, 3:].set(jnp.eye(WIDTH)[2:])
    last = jnp.zeros(WIDTH).at[:2].set(signs)
    head = jnp.concatenate([first.ravel(), jnp.eye(WIDTH).ravel(), last, jnp.zeros(2 * WIDTH + 1)])
    return (head + 0.08 * jax.random.normal(key, shape)).astype(dtype)
