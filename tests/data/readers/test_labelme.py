import base64
import io

import numpy as np
import pytest
from PIL import Image

from eninst_jax.data.reading import read_dataset
from tests.data.scenes import OBJECTS, assert_refused, assert_scene, labelme_record, mask, photo, save


def embedded(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


@pytest.fixture
def read(tmp_path):
    def read(shapes):
        save(tmp_path / "a.png", photo())
        return read_dataset(save(tmp_path / "a.json", {**labelme_record(), "shapes": shapes}))

    return read


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 3, 0, 1), (2, 1, 0, 3), (0, 3, 2, 1), (0, 1, 2, 1, 2, 3, 0, 3)])
def test_rectangles_dragged_in_any_direction(read, order):
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": np.take(box, order).reshape(-1, 2).tolist()}
        for label, box in OBJECTS
    ]
    assert_scene(read(shapes), masks=False)


def test_a_group_of_one_label_is_one_object(read):
    kiwi, plum = labelme_record()["shapes"]
    shapes = [{**kiwi, "group_id": 0}, {**plum, "group_id": 0}, {**plum, "label": "kiwi", "group_id": 0}, kiwi, kiwi]
    example = read(shapes).examples[0]
    assert example.labels.tolist() == [0, 1, 0, 0]
    assert example.boxes[0].tolist() == [4, 6, 58, 44]
    np.testing.assert_array_equal(example.read_mask(0), mask(OBJECTS[0][1]) | mask(OBJECTS[1][1]))


def test_mask_shapes(read):
    shapes = [
        {
            "label": label,
            "shape_type": "mask",
            "points": [[x0, y0], [x1 - 1, y1 - 1]],
            "mask": embedded(mask((x0, y0, x1, y1))[y0:y1, x0:x1].astype(np.uint8)),
        }
        for label, (x0, y0, x1, y1) in OBJECTS
    ]
    assert_scene(read(shapes))


def test_a_circle(read):
    example = read([{"label": "kiwi", "shape_type": "circle", "points": [[30, 20], [36, 28]]}]).examples[0]
    np.testing.assert_allclose(example.boxes, [[20, 10, 40, 30]])
    assert example.read_mask(0).sum() == pytest.approx(100 * np.pi, rel=0.03)


def test_shapes_that_are_not_objects(read):
    corner = [[0, 40], [8, 40], [8, 48], [0, 48]]
    extras = [
        {"label": "__ignore__", "points": corner},
        {"label": "_background_", "points": corner},
        {"label": "stem", "points": corner, "shape_type": "linestrip"},
        {"label": "kiwi", "points": corner[:2]},
    ]
    assert_scene(dataset := read(labelme_record()["shapes"] + extras))
    assert dataset.notes[0].endswith(": 2")
    assert np.count_nonzero(dataset.examples[0].read_label_map()[40:, :8] == 255) == 64


@pytest.mark.parametrize(
    ("written", "actual"),
    [
        (r"..\my photos\a.png", "my photos/a.png"),
        (r"D:\work\a.png", "json/a.png"),
        ("a.png", "images/a.png"),
        ("before renaming.jpg", "json/a.png"),
        ("other.png", "json/other.png"),
    ],
)
def test_where_images_are_found(tmp_path, written, actual):
    save(tmp_path / actual, photo())
    save(tmp_path / "json/a.json", labelme_record(written))
    assert_scene(read_dataset(tmp_path / "json"))


def test_the_embedded_image_stands_in_for_a_missing_one(tmp_path):
    save(tmp_path / "a.json", {**labelme_record(), "imageData": embedded(photo()), "imageHeight": None})
    assert_scene(read_dataset(tmp_path))


def test_ids_follow_the_list_and_unlabelled_photos_are_left_out(tmp_path, read):
    save(tmp_path / "labels.txt", "__ignore__\n_background_\nfig\nplum\n")
    save(tmp_path / "later.png", photo())
    dataset = read(labelme_record()["shapes"])
    assert [(category.id, category.name) for category in dataset.classes] == [(1, "fig"), (2, "plum"), (3, "kiwi")]
    assert dataset.notes == ("left out images without a label file: 1",)


def test_shape_types_are_read_in_any_case_or_refused(read):
    assert_scene(read([{**shape, "shape_type": "Polygon "} for shape in labelme_record()["shapes"]]))
    assert_refused(lambda: read([{"label": "kiwi", "points": [], "shape_type": "cuboid"}]), "a.json", "'cuboid'")


def test_names_that_look_the_same_are_one_class(read):
    shape = labelme_record()["shapes"][0]
    dataset = read([{**shape, "label": name} for name in ("p\u00eache plate", " pe\u0302che\tplate")])
    assert [category.name for category in dataset.classes] == ["pêche plate"]


def test_one_broken_file_is_named(tmp_path):
    save(tmp_path / "a.json", labelme_record())
    save(tmp_path / "b.json", '{"shapes": [')
    assert_refused(lambda: read_dataset(tmp_path), "b.json", "broken JSON")
