import dataclasses

import flax.linen as nn
import numpy as np
import pytest

from eninst_jax.data.images import place_image
from eninst_jax.data.label_maps import place_labels
from eninst_jax.evaluation.iou import overlaps
from eninst_jax.ops.resize import adaptive_average, resize_corners, resize_half_pixel, resize_nearest
from eninst_jax.recipes.semantic_presets import fem_recipe
from eninst_jax.records import Placement
from eninst_jax.semantic.paper import PaperSemantic
from eninst_jax.semantic.prototypes import masked_average
from eninst_jax.training.optimizers import learning_rate
from tests.instance.condinst.reference import quick_jit
from tests.semantic.reference import assert_stages_match, vectors

CASES = vectors("pfenet/operators")


def test_resizing_and_pooling():
    forms = {"resize": resize_corners, "resize_half": resize_half_pixel, "nearest": resize_nearest}
    operators = {f"{name}_{size}": form for name, form in forms.items() for size in ("up", "down", "mixed", "one")}
    operators |= {f"pool_{side}": adaptive_average for side in (1, 3, 4, 8, 15)}

    def run(x, x60, masks):
        return {name: operator(x, CASES[name].shape[1:3]) for name, operator in operators.items()} | {
            "x60_pool_8": adaptive_average(x60, (8, 8)),
            "max_pool": nn.max_pool(x, (3, 3), (2, 2), padding=((1, 1), (1, 1))),
            "map_out": masked_average(x, masks[..., None], 5e-4),
        }

    assert_stages_match(quick_jit(run)(CASES["x"], CASES["x60"], CASES["map_masks"]), CASES, 1e-5)


def test_intersections_and_unions():
    pairs = zip(CASES["iou_prediction"].astype(np.uint8), CASES["iou_label"].astype(np.uint8), strict=True)
    counts = np.array([overlaps(found, truth, 2) for found, truth in pairs])
    np.testing.assert_array_equal(counts[:, 0], CASES["iou_intersection"])
    np.testing.assert_array_equal(counts[:, 1], CASES["iou_union"])


def test_learning_rate():
    training = dataclasses.replace(fem_recipe("pascal-0").training, steps=1000)
    # PFENet counts steps from 1, and so skips the first rate of the same curve.
    assert np.asarray(learning_rate(training, CASES["lr_steps"])) == pytest.approx(CASES["lr_values"], abs=1e-8)


def test_letterbox():
    image, mask = (vectors("pfenet/inputs")[name][1, :90] for name in ("images", "masks"))
    placement = PaperSemantic(size=41).place(mask.shape)
    assert placement == Placement((24, 40), (41, 41))
    content = resize_half_pixel(image.astype(np.float32), placement.content)
    np.testing.assert_allclose(content, CASES["letterbox_image"][:24, :40], atol=0.01)
    canvas, labels = place_image(image, placement), place_labels(mask, placement)
    np.testing.assert_array_equal(canvas.any(-1), CASES["letterbox_image"].any(-1))
    # Pillow antialiases and reads pixels' centres; PFENet's OpenCV does neither, which shows at a third of the size.
    assert np.abs(canvas - CASES["letterbox_image"])[:24, :40].mean() < 8
    assert np.mean(labels == CASES["letterbox_mask"]) > 0.95
