import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays

from eninst_jax.data.outlines import joined, outlines
from eninst_jax.data.rle import rle_box, rle_from_mask, rle_from_polygons, rle_to_mask
from tests.data.scenes import quick


def test_a_rectangle_is_its_four_corners():
    (polygon,) = outlines(rle_from_mask(np.pad(np.ones((2, 3), bool), ((1, 1), (4, 0)))))
    assert polygon.tolist() == [[4, 1], [7, 1], [7, 3], [4, 3]]


@quick
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=24)))
def test_small_masks_come_back_exactly(mask):
    polygons = outlines(rle_from_mask(mask))
    assert len(polygons) == scipy.ndimage.label(mask, np.ones((3, 3)))[1]
    if polygons:
        np.testing.assert_array_equal(rle_to_mask(rle_from_polygons(polygons, mask.shape)), mask)
        np.testing.assert_array_equal(rle_to_mask(rle_from_polygons([joined(polygons)], mask.shape)), mask)


@pytest.mark.parametrize("radius", [30, 100, 400])
def test_a_large_ring_keeps_its_hole_and_box_with_few_points(radius):
    distances = np.hypot(*np.ogrid[-radius : radius + 5, -radius : radius + 5])
    ring = (distances < radius) & (distances > radius / 4)
    (polygon,) = outlines(rle := rle_from_mask(ring))
    back = rle_to_mask(rle_from_polygons([polygon], ring.shape))
    assert (back & ring).sum() / (back | ring).sum() > 0.97
    assert not back[radius, radius]
    assert [*polygon.min(0), *polygon.max(0)] == rle_box(rle).tolist()
    assert len(polygon) < 200
