"""The mask heads' loss, from true masks in base training and from boxes and pseudo-masks in fine-tuning."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from eninst_jax.backbones.dinov2 import PATCH
from eninst_jax.instance.compact.heads import MaskHeads
from eninst_jax.instance.compact.outliner import Outlines, box_prompts, mask_prompts
from eninst_jax.instance.losses import dice_loss, pairwise_loss, projection_loss
from eninst_jax.ops.color import rgb_to_lab
from eninst_jax.ops.windows import box_coverage, crop_windows, to_cells
from eninst_jax.records import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskLoss:
    mask_weight: float = 1.0
    projection_weight: float = 0.0
    pairwise_weight: float = 0.0
    # How many of a view's instances prompt the outliner with their box and not with the locator's mask.
    box_prompts: int = 2
    dropout: float = 0.3

    def __call__(self, heads: MaskHeads, params: Tree, batch: Tree, key: PRNGKeyArray) -> dict[str, Float[Array, ""]]:
        """`batch` has, for each view, `tokens`, `image`, a map of instance `ids`, and `targets`, `seeds`, `boxes`."""
        keys = jax.random.split(key, len(batch["image"]))
        terms = jax.vmap(lambda view, key: self._view_terms(heads, params, view, key))(batch, keys)
        return jax.tree.map(jnp.mean, terms)

    def _view_terms(self, heads: MaskHeads, params: Tree, view: Tree, key: PRNGKeyArray) -> dict[str, Array]:
        dropout_key, jitter_key = jax.random.split(key)
        scene = heads.encode(params, view["tokens"], view["image"], dropout=self.dropout, key=dropout_key)
        (rows, columns), boxes = scene.grid, view["boxes"]
        masks = (view["ids"] == view["targets"][:, None, None]).astype(jnp.float32)
        coarse_masks = masks.reshape(-1, rows, PATCH, columns * PATCH).mean(2).reshape(-1, rows, columns, PATCH).mean(3)
        areas = coarse_masks.sum((1, 2))
        # An object thinner than a token still has to cross one half somewhere.
        coarse_masks /= coarse_masks.max((1, 2), keepdims=True) + 1e-6
        coarse, coarse_quality = heads.locate(params, scene, view["seeds"])

        located = mask_prompts(jax.nn.sigmoid(jax.lax.stop_gradient(coarse[self.box_prompts :])))
        # Shaken windows keep the outliner from trusting extents that are only this good on training images.
        shake = jax.random.normal(jitter_key, located.boxes.shape)
        sides = jnp.tile(located.boxes[:, 2:] - located.boxes[:, :2], 2)
        located = located.replace(boxes=located.boxes + 0.04 * sides * shake.clip(-2, 2))
        boxed = box_prompts(scene, boxes[: self.box_prompts])
        fine = heads.outline(params, scene, jax.tree.map(lambda *parts: jnp.concatenate(parts), boxed, located))
        fine_masks = crop_windows(masks[..., None], fine.windows, heads.cells)[..., 0]
        tokens_a_cell = (fine.windows[:, 2:] - fine.windows[:, :2]).prod(-1) / (PATCH * heads.cells) ** 2

        terms = {
            "coarse_mask": self.mask_weight * _mask_loss(coarse, coarse_masks),
            "mask": self.mask_weight * _mask_loss(fine.logits, fine_masks),
            "quality": _quality_loss(coarse_quality, coarse, coarse_masks, coarse_masks.sum((1, 2)))
            + _quality_loss(fine.quality, fine.logits, fine_masks, areas / tokens_a_cell),
        }
        return terms | self._box_terms(coarse, fine, boxes)

    def _box_terms(self, coarse: Array, fine: Outlines, boxes: Float[Array, "n 4"]) -> dict[str, Array]:
        cells, terms = fine.logits.shape[-1], {}
        inside = box_coverage(to_cells(boxes, fine.windows, cells), (cells, cells))
        if self.projection_weight:
            coarse_inside = box_coverage(boxes / PATCH, (coarse.shape[1], coarse.shape[2]))
            both = projection_loss(jax.nn.sigmoid(coarse), coarse_inside)
            both += projection_loss(jax.nn.sigmoid(fine.logits), inside)
            terms["projection"] = self.projection_weight * both
        if self.pairwise_weight:
            everywhere = jnp.ones(inside.shape, bool)
            sums, counts = pairwise_loss(fine.logits, inside > 0.5, rgb_to_lab(fine.rgb), everywhere, dilation=1)
            terms["pairwise"] = self.pairwise_weight * sums.sum() / jnp.maximum(counts.sum(), 1)
        return terms


def _mask_loss(logits: Float[Array, "n h w"], masks: Float[Array, "n h w"]) -> Float[Array, " n"]:
    """Dice, plus cross-entropy relative to the object's size, so that small objects count as much as large ones."""
    probabilities = jax.nn.sigmoid(logits)
    size = jax.lax.stop_gradient((masks + probabilities).sum((1, 2))) + 4
    return dice_loss(probabilities, masks) + optax.sigmoid_binary_cross_entropy(logits, masks).sum((1, 2)) / size


def _quality_loss(quality: Array, logits: Array, masks: Array, areas: Float[Array, " n"]) -> Float[Array, " n"]:
    """`areas` are of the whole objects, which may reach outside the grid."""
    found = jax.nn.sigmoid(3 * jax.lax.stop_gradient(logits))
    overlap = jnp.minimum(found, masks).sum((1, 2))
    iou = overlap / (found.sum((1, 2)) + areas - overlap + 1e-6)
    return 0.5 * optax.sigmoid_binary_cross_entropy(quality, iou.clip(0, 1))
