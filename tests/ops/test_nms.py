import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pycocotools import mask as coco_mask

from eninst_jax.ops.nms import suppress, suppress_boxes

per_class = jax.jit(functools.partial(suppress_boxes, threshold=0.4, count=25))


@pytest.mark.parametrize("seed", range(10))
def test_it_equals_the_greedy_loop_on_pycocotools_overlaps(seed):
    rng = np.random.default_rng(seed)
    xywh, labels = rng.uniform([0, 0, 10, 10], [15, 15, 30, 30], (60, 4)), rng.integers(3, size=60)
    scores = np.where(rng.random(60) < seed / 10, -np.inf, rng.random(60))
    overlaps, expected = coco_mask.iou(xywh, xywh, [0] * 60), []
    for i in np.argsort(-scores):
        if scores[i] > -np.inf and not any(labels[i] == labels[j] and overlaps[i, j] > 0.4 for j in expected):
            expected.append(i)

    boxes = np.concatenate([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]], axis=1)
    kept, valid = jax.device_get(per_class(scores, boxes, labels=labels))
    assert kept[valid].tolist() == expected[:25]
    assert valid.tolist() == sorted(valid, reverse=True)


def test_a_suppressed_candidate_suppresses_no_other_and_the_threshold_itself_survives():
    overlaps = jnp.array([[1, 0.9, 0.5], [0.9, 1, 0.9], [0.5, 0.9, 1]])
    kept, valid = suppress(jnp.array([3.0, 2, 1]), lambda i: overlaps[i], threshold=0.5, count=4)
    assert kept[:2].tolist() == [0, 2] and valid.tolist() == [True, True, False, False]


def test_a_box_with_no_area_is_kept_once():
    _, valid = suppress_boxes(jnp.ones(1), jnp.zeros((1, 4)), threshold=0.5, count=3)
    assert valid.tolist() == [True, False, False]
