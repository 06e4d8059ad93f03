import numpy as np
import pytest

from eninst_jax.data.dataset import Example
from eninst_jax.data.label_maps import Augmentation, place_target
from eninst_jax.records import IGNORE_LABEL, Placement


def white_block(size, rows, columns):
    mask = np.zeros(size, bool)
    mask[rows, columns] = True
    return Example.from_arrays(mask, masks=[mask])


@pytest.mark.parametrize("kind", ["crop", "stretch", "zoom"])
@pytest.mark.parametrize("size", [(50, 90), (200, 180)])
def test_a_view_keeps_the_target_under_its_label(kind, size):
    example = white_block(size, slice(size[0] // 4, size[0] // 2), slice(size[1] // 5, size[1] // 2))
    augmentation = Augmentation(size=160, kind=kind, scales=(0.3, 1.0) if kind == "zoom" else (0.9, 1.1))
    mirrored = set()
    for seed in range(12):
        image, labels = augmentation.view(example, 0, np.random.default_rng(seed))
        assert image.shape == (160, 160, 3) and labels.shape == (160, 160)
        white, target = (image[..., 0] > 128) & (labels != IGNORE_LABEL), labels == 1
        assert target.any() and (white & target).sum() > 0.85 * (white | target).sum()
        mirrored.add(target[:, :80].sum() > target[:, 80:].sum())
    assert mirrored == {True, False}


def test_a_crop_pads_with_the_mean_colour_and_ignores_the_padding():
    example = white_block((20, 20), slice(5, 15), slice(5, 15))
    image, labels = Augmentation(size=64).view(example, 0, np.random.default_rng(0))
    assert (image[:15] == (124, 116, 104)).all() and (labels[:15] == IGNORE_LABEL).all() and labels[32, 32] == 1


def test_a_target_that_shrinking_would_lose_is_kept():
    labels = np.zeros((100, 200), np.uint8)
    labels[31, 171], labels[:20] = 2, 1
    mask = place_target(labels, 1, Placement((10, 20), (20, 20)))
    assert np.argwhere(mask == 1).tolist() == [[3, 17]]
    assert (mask[10:] == IGNORE_LABEL).all() and not mask[:3].any()
