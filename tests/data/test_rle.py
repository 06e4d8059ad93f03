import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pycocotools import mask as coco_mask

from eninst_jax.data.rle import rle_area, rle_from_crop, rle_from_mask, rle_sample, rle_to_crop, rle_to_mask
from tests.data.scenes import quick

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40))


@quick
@given(masks)
def test_encoding_is_pycocotools(mask):
    rle = rle_from_mask(mask)
    assert rle["counts"] == coco_mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    assert rle_area(rle) == mask.sum()
    np.testing.assert_array_equal(rle_to_mask(rle), mask)


@quick
@given(masks, st.integers(-45, 35), st.integers(-45, 35))
def test_a_crop_is_pasted_and_cut_off(crop, top, left):
    canvas = np.zeros((130, 130), bool)
    canvas[50 + top : 50 + top + crop.shape[0], 50 + left : 50 + left + crop.shape[1]] = crop
    assert rle_from_crop(crop, (top, left), (20, 30)) == rle_from_mask(canvas[50:70, 50:80])


@quick
@given(masks, st.data())
def test_sampling_is_indexing(mask, data):
    rows, columns = (np.array(data.draw(st.lists(st.integers(0, side - 1))), int) for side in mask.shape)
    np.testing.assert_array_equal(rle_sample(rle_from_mask(mask), rows, columns), mask[rows][:, columns])


def test_the_tight_crop():
    crop, corner = rle_to_crop(rle_from_mask(np.pad(np.eye(3, dtype=bool), ((2, 5), (4, 1)))))
    assert corner == (2, 4)
    np.testing.assert_array_equal(crop, np.eye(3))
