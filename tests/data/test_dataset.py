import numpy as np
import pytest

from eninst_jax.data.dataset import Dataset, Example
from tests.data.scenes import NAMES, OBJECTS, assert_refused, assert_scene, mask, photo

MASKS = [mask(box) for _, box in OBJECTS]


def test_from_masks():
    assert_scene(Dataset.from_examples([Example.from_arrays(photo(), masks=MASKS, labels=[0, 1])], NAMES))


def test_a_box_without_a_mask_is_unknown_in_the_label_map():
    labels = Example.from_arrays(photo(), boxes=[[9, 8, 2, -3]]).read_label_map()
    assert (labels[:8, 2:9] == 255).all()
    assert np.count_nonzero(labels) == 8 * 7


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ({}, "no labels"),
        ({"boxes": [1, 2, 3, 4]}, "[N, 4]"),
        ({"boxes": [[70, 0, 80, 9]]}, "covers no part"),
        ({"boxes": [[0, 0, 9, 9]], "labels": ["kiwi"]}, "whole-number"),
        ({"masks": np.ones((1, 5, 5))}, "[N, 48, 64]"),
    ],
)
def test_bad_arrays(labels, words):
    assert_refused(lambda: Example.from_arrays(photo(), **labels), words)


def test_limits_and_unnamed_labels():
    example = Example.from_arrays(photo(), masks=MASKS, labels=[0, 300])
    assert_refused(lambda: Dataset.from_examples([example], NAMES), "outside 0..1")
    assert_refused(example.read_label_map, "254 classes")
    assert_refused(lambda: Dataset.from_examples([example], list(map(str, range(10_001)))), "10,000")
    crowded = Example.from_arrays(photo(), boxes=[[0, 0, 9, 9]] * 10_001)
    assert_refused(lambda: Dataset.from_examples([crowded], NAMES), "10,001 objects")
