import jax
import numpy as np
import pytest

from eninst_jax.ops import windows
from eninst_jax.ops.boxes import box_iou
from eninst_jax.records import Placement


def test_box_iou():
    assert box_iou(np.array([[0.0, 0, 4, 2]]), np.array([[2.0, 0, 6, 2]])).item() == pytest.approx(4 / 12)


def test_a_crop_of_whole_pixels_is_a_slice():
    image = np.random.default_rng(0).normal(size=(8, 9, 2)).astype(np.float32)
    np.testing.assert_allclose(
        windows.crop_windows(image, np.array([[3.0, 1, 7, 5]]), 4)[0], image[1:5, 3:7], atol=1e-6
    )


def test_coverage_and_extents():
    coverage = windows.box_coverage(np.array([[0.5, 1, 2, 1.5]]), (2, 3))
    np.testing.assert_allclose(coverage[0], [[0, 0, 0], [0.25, 0.5, 0]])
    np.testing.assert_array_equal(
        windows.mask_extents(np.vstack([coverage > 0, coverage > 1])), [[0, 1, 2, 2], [0] * 4]
    )


def test_a_full_grid_pastes_as_its_window():
    expected = np.zeros((10, 12), bool)
    expected[2:6, 3:11] = True
    np.testing.assert_array_equal(windows.paste_masks(np.ones((8, 8)), np.array([3.0, 2, 11, 6]), (10, 12)), expected)


@pytest.mark.parametrize("seed", range(20))
def test_pasting_on_the_host_equals_pasting_under_jit(seed):
    rng = np.random.default_rng(seed)
    probabilities = (rng.random((6, 6)) ** rng.uniform(1, 8)).astype(np.float32)
    corner = rng.uniform(-10, 30, 2)
    window = np.concatenate([corner, corner + rng.uniform(2, 40, 2)]).astype(np.float32)
    crop, (top, left) = windows.paste_crop(probabilities, window, (30, 40))
    mask = np.zeros((30, 40), bool)
    mask[top : top + crop.shape[0], left : left + crop.shape[1]] = crop
    np.testing.assert_array_equal(mask, jax.jit(windows.paste_masks, static_argnums=2)(probabilities, window, (30, 40)))


def test_readout_skips_the_padding():
    rows, columns = windows.readout_weights((4, 4), Placement(content=(8, 4), canvas=(8, 8)), (4, 2))
    np.testing.assert_allclose(rows, np.eye(4))
    np.testing.assert_allclose(columns, np.eye(4)[:2])
