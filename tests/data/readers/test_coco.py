import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from eninst_jax.data.reading import read_dataset
from tests.data.scenes import OBJECTS, SIZE, assert_refused, assert_scene, coco_record, mask, photo, save


@pytest.fixture
def record():
    return coco_record()


@pytest.fixture
def read(tmp_path, record):
    save(tmp_path / "a.png", photo())
    return lambda: read_dataset(save(tmp_path / "labels.json", record))


@pytest.mark.parametrize("ids", [[0, 1], [90, 7], ["k-1", "p-2"], ["1", "2"]])
def test_category_ids_are_kept(record, read, ids):
    for category, annotation, new in zip(record["categories"], record["annotations"], ids, strict=True):
        category["id"] = annotation["category_id"] = new
    assert_scene(dataset := read())
    assert [category.id for category in dataset.classes] == ids


def test_repeated_and_unused_categories(record, read):
    record["categories"] = [{"id": 0, "name": "plum"}, *record["categories"] * 2, {"id": 9, "name": "fig"}]
    assert_scene(dataset := read())
    assert {category.name: category.id for category in dataset.classes} == {"kiwi": 1, "plum": 2, "fig": 9}


@pytest.mark.parametrize(("listed", "cited"), [(0, 0), ("a7f", "a7f"), (7, "7"), (7, 7.0), (2**60, 2**60)])
def test_image_and_annotation_ids(record, read, listed, cited):
    record["images"][0]["id"] = listed
    for annotation in record["annotations"]:
        annotation.update(image_id=cited, id=0)
    assert_scene(dataset := read())
    assert dataset.examples[0].id == listed


@pytest.mark.parametrize("key", ["info", "area", "iscrowd", "bbox", "width"])
def test_fields_that_may_be_missing(record, read, key):
    for part in (record, *record["images"], *record["annotations"]):
        part.pop(key, None)
    assert_scene(read())


@pytest.mark.parametrize("number", [float, str])
def test_whole_numbers_as_spreadsheets_write_them(record, read, number):
    for part in (*record["images"], *record["annotations"]):
        part.update({key: number(value) for key, value in part.items() if isinstance(value, int)})
    assert_scene(dataset := read())
    assert not dataset.examples[0].crowd.any()


def compressed(pixels):
    return {"size": list(SIZE), "counts": coco_mask.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()}


def uncompressed(pixels):
    edges = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=False))
    return {"size": list(SIZE), "counts": np.diff(edges, prepend=0, append=pixels.size).tolist()}


@pytest.mark.parametrize("encode", [compressed, uncompressed])
def test_both_kinds_of_rle(record, read, encode):
    for annotation, (_, box) in zip(record["annotations"], OBJECTS, strict=True):
        annotation["segmentation"] = encode(mask(box))
    assert_scene(read())


def test_a_crowd_is_neither_object_nor_background(record, read):
    record["annotations"][1].update(iscrowd=1, segmentation=uncompressed(crowd := mask(OBJECTS[1][1])))
    dataset = read()
    assert dataset.instance_counts().tolist() == [1, 0]
    np.testing.assert_array_equal(dataset.examples[0].read_label_map() == 255, crowd)


def test_short_polygons_are_dropped_and_a_bare_one_is_read(record, read):
    record["annotations"][0]["segmentation"][:0] = [[1, 1, 9, 9], [], [3, 3]]
    (record["annotations"][1]["segmentation"],) = record["annotations"][1]["segmentation"]
    assert_scene(read())


@pytest.mark.parametrize("nothing", [None, [], [[]], [[1, 1, 9, 9]], {}])
def test_masks_on_only_some_objects(record, read, nothing):
    record["annotations"][0]["segmentation"] = nothing
    example = read().examples[0]
    assert [example.has_mask(0), example.has_mask(1)] == [False, True]
    assert example.boxes[0].tolist() == list(OBJECTS[0][1])
    assert_refused(lambda: example.read_mask(0), "a.png", "no mask")


def test_an_image_without_objects_is_kept(record, read):
    record["images"].append({**record["images"][0], "id": 2})
    assert read().examples[1].boxes.shape == (0, 4)


def test_boxes_past_the_border(record, read):
    record["annotations"][0]["bbox"], record["annotations"][1]["bbox"] = [-5, 40, 100, 20], [70, 0, 5, 5]
    dataset = read()
    assert dataset.examples[0].boxes.tolist() == [[0, 40, 64, 48]]
    assert dataset.notes == ("left out objects that cover no part of their image: 1",)


@pytest.mark.parametrize(
    ("labels", "written", "actual"),
    [
        ("labels.json", r"C:\Users\Zoë\photos\a.png", "photos/a.png"),
        ("labels.json", r"..\photos\a.png", "a.png"),
        ("labels.json", "/home/other/a.png", "images/a.png"),
        ("labels.json", "A.PNG", "a.png"),
        ("annotations/instances_val2017.json", "a.png", "val2017/a.png"),
        ("annotations/instances_default.json", "a.png", "images/default/a.png"),
    ],
)
def test_where_images_are_found(tmp_path, labels, written, actual):
    save(tmp_path / "set" / actual, photo())
    assert_scene(read_dataset(save(tmp_path / "set" / labels, coco_record(written))))


def test_equal_file_names_in_different_folders(tmp_path, record):
    record["images"] = [{**record["images"][0], "id": n, "file_name": f"day{n}\\a.png"} for n in (1, 2)]
    labels = save(tmp_path / "labels.json", record)
    assert_refused(lambda: read_dataset(labels), "several of its images")
    for number in (1, 2):
        save(tmp_path / f"day{number}/a.png", np.full_like(photo(), number))
    assert [example.read_image().max() for example in read_dataset(labels).examples] == [1, 2]


def test_a_missing_image_is_not_taken_from_another_split(tmp_path, record):
    record["images"] = [{**record["images"][0], "id": n, "file_name": f"{n}.png"} for n in (1, 2)]
    for name in ("train/1.png", "train/2.png", "val/1.png"):
        save(tmp_path / name, photo())
    dataset = read_dataset(save(tmp_path / "val/labels.json", record))
    assert_refused(dataset.examples[1].read_image, tmp_path / "val/2.png")


def test_a_missing_image_is_not_taken_from_another_data_set(tmp_path, record):
    save(tmp_path / "other/a.png", photo())
    assert_refused(read_dataset(save(tmp_path / "set/labels.json", record)).examples[0].read_image, "no such image")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"category_id": 5}, "category id 5"),
        ({"image_id": 5}, "image id 5"),
        ({"bbox": [1, 2, 3]}, "3 numbers"),
        ({"bbox": [1, 2, 3, "nan"]}, "finite"),
        ({"bbox": None, "segmentation": None}, "neither"),
        ({"segmentation": {"size": [5, 5], "counts": [20, 5]}}, "64 x 48"),
        ({"segmentation": {"size": list(SIZE), "counts": "???"}}, "64 x 48"),
    ],
)
def test_broken_annotations(record, read, change, words):
    record["annotations"][0].update(change)
    assert_refused(lambda: read().examples[0].read_mask(0), "labels.json", words)


@pytest.mark.parametrize(
    ("text", "words"),
    [(json.dumps(coco_record())[:-9], "broken JSON"), ("", "broken JSON"), ("[]", "not COCO"), ("{}", "not COCO")],
    ids=["cut", "empty", "list", "other"],
)
def test_broken_files(tmp_path, text, words):
    assert_refused(lambda: read_dataset(save(tmp_path / "labels.json", text)), "labels.json", words)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_masks_are_those_of_pycocotools(shared_data):
    path = shared_data / "coco-mini/annotations/instances_val2017.json"
    coco = COCO(path)
    for example in read_dataset(path).examples[::10]:
        for index, annotation in enumerate(coco.imgToAnns[example.id]):
            assert (example.read_mask(index) == coco.annToMask(annotation)).all()
