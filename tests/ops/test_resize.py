import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from eninst_jax.ops import resize

RAMP = np.arange(4, dtype=np.float32).reshape(1, 4, 1)


@pytest.mark.parametrize(
    ("function", "width", "expected"),
    [
        (resize.resize_half_pixel, 2, [0.5, 2.5]),
        (resize.resize_half_pixel, 8, [0, 0.25, 0.75, 1.25, 1.75, 2.25, 2.75, 3]),
        (resize.resize_corners, 7, [0, 0.5, 1, 1.5, 2, 2.5, 3]),
        (resize.adaptive_average, 3, [0.5, 1.5, 2.5]),
        (resize.resize_nearest, 3, [0, 1, 2]),
    ],
)
def test_values_worked_out_by_hand(function, width, expected):
    np.testing.assert_allclose(function(RAMP, (1, width)).ravel(), expected, atol=1e-6)


def test_aligned_upsampling_lands_on_the_inputs():
    np.testing.assert_allclose(resize.aligned_bilinear(RAMP, 2)[0, :, 0], [0, 0, 0.5, 1, 1.5, 2, 2.5, 3])


@pytest.mark.parametrize("seed", range(3))
def test_half_pixel_resizing_matches_scipy(seed):
    rng = np.random.default_rng(seed)
    old, new = rng.integers(1, 12, (2, 2)).tolist()
    maps = rng.normal(size=old).astype(np.float32)
    positions = np.meshgrid(*((np.arange(n) + 0.5) * o / n - 0.5 for o, n in zip(old, new, strict=True)), indexing="ij")
    expected = map_coordinates(maps, positions, order=1, mode="nearest")
    np.testing.assert_allclose(resize.resize_half_pixel(maps[..., None], new)[..., 0], expected, atol=1e-5)
