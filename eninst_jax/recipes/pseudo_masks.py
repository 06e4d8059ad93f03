"""Masks for a user's boxes, drawn by the compact model's outliner."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array, Float
from tqdm import tqdm

from eninst_jax.data.views import View
from eninst_jax.instance.compact.heads import MaskHeads
from eninst_jax.instance.compact.outliner import box_prompts
from eninst_jax.ops.windows import paste_crop
from eninst_jax.recipes.compact_views import EncodedViews
from eninst_jax.records import Tree

_BOXES_AT_ONCE = 4
# A mask that fills less of its box than this has missed the object.
_LEAST_FILL = 0.03


def with_pseudo_masks(encoded: EncodedViews, heads: MaskHeads, params: Tree) -> EncodedViews:
    """Fills each view's `ids` in place. An object that ends up wholly behind others is ignored."""
    params, views = jax.device_put(params), []
    for view, tokens in zip(tqdm(encoded.views, "Outlining", unit="image", leave=False), encoded.tokens, strict=True):
        objects = np.flatnonzero(~view.ignored)
        # Larger boxes first, so that smaller objects lie in front.
        objects = objects[np.argsort(-(view.boxes[objects, 2:] - view.boxes[objects, :2]).prod(1), kind="stable")]
        for start in range(0, len(objects), _BOXES_AT_ONCE):
            group = objects[start : start + _BOXES_AT_ONCE]
            boxes = view.boxes[np.resize(group, _BOXES_AT_ONCE)]
            outlines = jax.device_get(_outline(heads, params, tokens, view.image, boxes))
            for index, probabilities, window in zip(group, *outlines, strict=False):
                _paint(view, index, probabilities, window)
        hidden = np.bincount(view.ids.ravel(), minlength=len(view.labels) + 1)[1:] == 0
        views.append(dataclasses.replace(view, ignored=view.ignored | hidden))
    return EncodedViews(views, encoded.tokens)


@jax.jit(static_argnums=0)
def _outline(heads: MaskHeads, params: Tree, tokens: Array, image: Array, boxes: Array) -> tuple[Array, Array]:
    scene = heads.encode(params, tokens, image)
    fine = heads.outline(params, scene, box_prompts(scene, boxes))
    return jax.nn.sigmoid(fine.logits), fine.windows


def _paint(view: View, index: int, probabilities: Float[np.ndarray, "h w"], window: Float[np.ndarray, "4"]) -> None:
    (left, top), (right, bottom) = np.floor(view.boxes[index, :2]), np.ceil(view.boxes[index, 2:])
    ids = view.ids[int(top) : int(bottom), int(left) : int(right)]
    mask, (y, x) = paste_crop(probabilities, window - np.array([left, top, left, top]), (ids.shape[0], ids.shape[1]))
    if mask.sum() < _LEAST_FILL * ids.size:
        ids[...] = index + 1
    else:
        ids[y : y + mask.shape[0], x : x + mask.shape[1]][mask] = index + 1
