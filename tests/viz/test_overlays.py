import dataclasses

import numpy as np
import pytest
from PIL import Image

from eninst_jax.data.palette import color_of
from eninst_jax.data.results import Instances, LabelMap
from eninst_jax.data.rle import rle_box, rle_from_crop
from eninst_jax.records import Category
from eninst_jax.viz import lettering
from eninst_jax.viz.overlays import draw_overlay
from eninst_jax.viz.tags import Tags

CLASSES = (Category(1, "kiwi"), Category(2, "plum"))
GREY = 128


def blocks(size, corners, extent):
    rles = tuple(rle_from_crop(np.ones(extent, bool), corner, size) for corner in corners)
    boxes, count = np.array([rle_box(rle) for rle in rles]).reshape(-1, 4), len(rles)
    return Instances(
        size=size, boxes=boxes, scores=np.full(count, 0.8), labels=np.ones(count, int), rles=rles, classes=CLASSES
    )


def text_height(overlay):
    return np.count_nonzero((overlay.max(-1) < GREY - 20).any(1))


@pytest.mark.parametrize("task", ["instance", "semantic"])
@pytest.mark.parametrize("size", [(20, 20), (480, 640), (200, 2000), (6000, 8000)])
def test_masks_are_in_place_and_labels_readable_at_any_size(size, task):
    found = blocks(size, [(size[0] // 2, size[1] // 2)], (size[0] // 4, size[1] // 4))
    if task == "semantic":
        found = LabelMap(labels=found.mask(0) * np.uint8(2), classes=CLASSES)
    overlay = draw_overlay(np.full((*size, 3), GREY, np.uint8), found)
    height, width = overlay.shape[:2]
    assert height / width == pytest.approx(size[0] / size[1], rel=0.01)
    assert text_height(overlay) >= max(9, height / 70)
    inside = overlay[round(0.69 * height) : round(0.73 * height), round(0.52 * width) : round(0.73 * width)]
    assert np.abs(inside - (0.61 * GREY + 0.39 * np.array(color_of(1)))).max() < 2
    assert (overlay[round(0.76 * height) :] == GREY).all()
    assert (overlay[:, : round(0.49 * width)] == GREY).all()


def test_nothing_found_leaves_the_photo_as_it_is():
    image = np.random.default_rng(0).integers(256, size=(375, 500, 3), dtype=np.uint8)
    np.testing.assert_array_equal(draw_overlay(image, blocks((375, 500), [], (1, 1))), image)


def test_an_empty_mask_keeps_its_box():
    found = dataclasses.replace(blocks((400, 400), [(0, 0)], (0, 0)), boxes=np.array([[100.0, 100, 200, 200]]))
    overlay = draw_overlay(np.full((400, 400, 3), GREY, np.uint8), found)
    assert overlay[150, 100].tolist() == list(color_of(1))
    assert overlay[150, 150].tolist() == [GREY] * 3


def test_300_objects_all_show():
    corners = [(y, x) for y in range(16, 480, 32) for x in range(8, 640, 32)]
    overlay = draw_overlay(np.full((480, 640, 3), GREY, np.uint8), blocks((480, 640), corners, (12, 12)))
    scale = len(overlay) // 480
    middles = [tuple(overlay[(y + 6) * scale, (x + 6) * scale]) for y, x in corners]
    assert len(middles) == 300
    assert set(middles) == {middles[0]} != {(GREY,) * 3}


def test_tags_stay_inside_and_never_cover_each_other():
    tags, ink = Tags(picture := Image.new("RGB", (40, 20))), Image.new("L", (30, 10))
    for red in (1, 2, 3):
        tags.place(ink, (red, 0, 0), [(25, -5), (0, 10)])
    assert sorted(picture.getcolors()) == [(200, (0, 0, 0)), (300, (1, 0, 0)), (300, (2, 0, 0))]


@pytest.mark.parametrize("name", ["pêche", "яблоко", "苹果", "🍎"])
def test_a_name_is_never_drawn_as_missing_letters(name):
    ink = lettering.lettering(Category(5, name), "", 16)
    assert ink.getbbox()
    assert ink != lettering.lettering(Category(6, "梨" * len(name)), "", 16)


def test_without_system_fonts_accents_go_or_the_id_stands_in(monkeypatch):
    monkeypatch.setattr(lettering, "_SYSTEM_FONTS", ("no such font.ttf",))
    assert lettering.lettering(Category(8, "žluť"), "", 16) == lettering.lettering(Category(8, "zlut"), "", 16)
    assert lettering.lettering(Category(9, "桃"), "", 16) == lettering.lettering(Category(1, "class 9"), "", 16)
