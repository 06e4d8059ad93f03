import dataclasses

import numpy as np

from eninst_jax.data.dataset import Example
from eninst_jax.data.detection_samples import detection_sample
from eninst_jax.records import Placement

DOUBLED = Placement((40, 60), (64, 96))


def white_block():
    mask = np.zeros((20, 30), bool)
    mask[4:12, 2:10] = True
    return Example.from_arrays(mask, masks=[mask], labels=[3])


def test_the_image_box_mask_and_centre_are_scaled_and_mirrored_together():
    sample = detection_sample(white_block(), DOUBLED, objects=2, masks=True, mirror=True)
    expected = np.zeros((64, 96), bool)
    expected[8:24, 40:56] = True
    np.testing.assert_array_equal(sample["image"][..., 0] > 127, expected)
    # As bytes, since XLA reads any other byte for True as a number other than 1.
    np.testing.assert_array_equal(sample["masks"][0].view(np.uint8), expected[2::4, 2::4])
    assert sample["boxes"].tolist() == [[40, 8, 56, 24], [0, 0, 0, 0]]
    assert sample["centers"][0].tolist() == [47.5, 15.5]
    assert (sample["labels"][0], sample["taught"].tolist(), sample["ignored"].any()) == (3, [True, False], False)
    assert [sample[name].tolist() for name in ("content", "extent", "colored")] == [[40, 60], [64, 64], [20, 60]]


def test_an_object_without_a_mask_is_ignored_only_when_masks_teach():
    example = dataclasses.replace(white_block(), masks=(None,))
    assert detection_sample(example, DOUBLED, objects=1, masks=True)["ignored"].tolist() == [True]
    assert detection_sample(example, DOUBLED, objects=1, masks=False)["taught"].tolist() == [True]


def test_training_from_boxes_reads_no_mask():
    example = dataclasses.replace(white_block(), masks=(object(),))
    assert "masks" not in detection_sample(example, DOUBLED, objects=1, masks=False)
