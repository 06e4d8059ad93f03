import numpy as np
import pytest
from PIL import Image, ImageFilter

from eninst_jax.data.reading import read_dataset
from tests.data.scenes import assert_refused, assert_scene, class_picture, palette_picture, photo, save

ONES = class_picture((1, 1))
WHITE = ONES * np.uint8(255)


def white_first():
    picture = Image.fromarray(1 - ONES)
    picture.putpalette([255, 255, 255, 0, 0, 0])
    return picture


def stray_colour():
    pixels = np.dstack([ONES] * 3)
    pixels[10, 6] = (0, 1, 1)
    return pixels


@pytest.fixture
def read(tmp_path):
    def read(*masks, suffix=".png"):
        for number, picture in enumerate(masks):
            save(tmp_path / f"images/{number}.png", photo())
            save(tmp_path / f"masks/{number}{suffix}", picture)
        return read_dataset(tmp_path)

    return read


BINARY = {
    "0/1": ONES,
    "0/255": WHITE,
    "1-bit": ONES > 0,
    "16-bit": ONES * np.uint16(65535),
    "palette": palette_picture(ONES),
    "palette 0/255": palette_picture(WHITE),
    "white first": white_first(),
    "rgb 0/1": stray_colour(),
    "rgb 0/255": np.dstack([WHITE] * 3),
    "red": np.dstack([WHITE, 0 * ONES, 0 * ONES]),
    "black on clear": np.dstack([0 * ONES] * 3 + [WHITE]),
    "white on clear": np.dstack([np.full_like(ONES, 255)] * 3 + [WHITE]),
}


@pytest.mark.parametrize("name", BINARY)
def test_masks_of_one_class(read, name):
    dataset = read(BINARY[name])
    assert [(category.id, category.name) for category in dataset.classes] == [(1, "object")]
    assert len(dataset.examples[0].labels) == 2
    np.testing.assert_array_equal(dataset.examples[0].read_label_map(), ONES)


def test_masks_saved_in_different_ways_and_an_empty_one(read):
    maps = [example.read_label_map() for example in read(ONES, WHITE, 0 * ONES).examples]
    np.testing.assert_array_equal(maps, [ONES, ONES, 0 * ONES])


@pytest.mark.parametrize(("blur", "suffix"), [(0, ".jpg"), (0.7, ".png")])
def test_smoothed_masks(read, blur, suffix):
    dataset = read(Image.fromarray(WHITE).filter(ImageFilter.GaussianBlur(blur)), suffix=suffix)
    assert len(dataset.classes) == 1
    assert np.count_nonzero(dataset.examples[0].read_label_map() != ONES) < 12


def test_values_are_class_ids_and_255_beside_them_is_void(read):
    values = class_picture((3, 7))
    values[-2:] = 255
    dataset = read(palette_picture(values))
    assert [(category.id, category.name) for category in dataset.classes] == [(3, "class_3"), (7, "class_7")]
    np.testing.assert_array_equal(dataset.examples[0].read_label_map(), np.where(values == 255, 255, class_picture()))
    assert "255" in dataset.notes[0]


def test_white_is_a_class_among_spread_levels(read):
    np.testing.assert_array_equal(read(class_picture((128, 255))).examples[0].read_label_map(), class_picture())


@pytest.mark.parametrize(
    ("name", "text"),
    [("classes.txt", "kiwi\nplum\n"), ("class_names.txt", "_background_\nkiwi\nplum")],
)
def test_class_lists(tmp_path, read, name, text):
    save(tmp_path / name, text)
    assert_scene(read(class_picture()))
    assert_refused(lambda: read(class_picture((1, 3))), "0.png", "class_3", name)


def test_colours(tmp_path, read):
    colours = np.array([[0, 0, 0], [0, 128, 0], [250, 50, 83]], np.uint8)[class_picture()]
    assert [category.name for category in read(colours).classes] == ["#008000", "#fa3253"]
    save(tmp_path / "labelmap.txt", "# label:color_rgb\nbackground:0,0,0::\nkiwi:0,128,0::\nplum:250,50,83::\n")
    assert_scene(read(colours))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("a.jpg", "a.png"),
        ("a.png", "a_mask.png"),
        ("a.png", "masks/a.png"),
        ("img/a.jpg", "gt/a.jpg.png"),
        ("train_images/a.jpg", "train_masks/a_mask.png"),
        ("Images/day1/a.jpg", "Labels/day1/a.PNG"),
        ("JPEGImages/a.jpg", "SegmentationClass/a.png"),
    ],
)
def test_layouts(tmp_path, image, mask):
    save(tmp_path / image, photo())
    save(tmp_path / mask, WHITE)
    save(tmp_path / f"{image}.aux.xml", "<PAMDataset/>")
    (example,) = read_dataset(tmp_path).examples
    assert example.image.path == tmp_path / image
    np.testing.assert_array_equal(example.read_label_map(), ONES)


def test_a_photo_among_the_masks_is_refused(read):
    assert_refused(lambda: read(photo()), "0.png", "blended")
