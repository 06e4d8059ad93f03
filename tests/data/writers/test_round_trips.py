import json
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image

from eninst_jax.data.photos import PhotoFile, find_photos
from eninst_jax.data.reading import read_dataset
from eninst_jax.data.results import LabelMap
from eninst_jax.data.writing import INSTANCE_WRITERS, label_map_writer
from eninst_jax.records import Category
from eninst_jax.viz.overlays import save_overlay
from tests.data.scenes import OBJECTS, assert_refused, instances_of, mask, photo, quick, save, save_turned

DATA = {"coco": "instances.json", "yolo": "yolo/data.yaml", "labelme": "labelme"}
CLASSES = (Category(7, "kiwi"), Category(3, "plum"))
FOUND = instances_of([mask(box) for _, box in OBJECTS], [0, 1], CLASSES)

sizes = array_shapes(min_dims=2, max_dims=2, max_side=20)
names = st.sampled_from(["kiwi", "no", "007", "a: b", "苹果", 'say "é"', "tv/monitor", "#1"])
classes = st.lists(
    st.builds(Category, st.integers(1, 254), names),
    min_size=1,
    max_size=3,
    unique_by=(lambda c: c.id, lambda c: c.name),
)


def write(writer, root, classes, results):
    (out := root / "out").mkdir()
    with writer(out, classes) as add:
        for file, found in zip(find_photos([root / "photos"]), results, strict=True):
            add(file, found)
    return out


@pytest.mark.parametrize("kind", INSTANCE_WRITERS)
@quick
@given(sizes, classes, st.data())
def test_instances_come_back(kind, size, classes, data):
    masks = data.draw(arrays(bool, (data.draw(st.integers(0, 3)), *size)))
    masks = masks[masks.any((1, 2))]
    found = instances_of(masks, [data.draw(st.integers(0, len(classes) - 1)) for _ in masks], classes)
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "photos/a.png"), photo(size))
        dataset = read_dataset(write(INSTANCE_WRITERS[kind], Path(folder), classes, [found]) / DATA[kind])
        (example,) = dataset.examples
        np.testing.assert_array_equal(example.read_image(), photo(size))
    assert [dataset.classes[label].name for label in example.labels] == found.names
    assert kind == "labelme" or set(classes) <= set(dataset.classes)
    np.testing.assert_allclose(example.boxes, found.boxes, atol=0.01)
    for index, expected in enumerate(masks):
        np.testing.assert_array_equal(example.read_mask(index), expected)


@quick
@given(sizes, classes, st.data())
def test_label_maps_come_back(size, classes, data):
    labels = data.draw(arrays(np.uint8, size, elements=st.integers(0, len(classes))))
    with tempfile.TemporaryDirectory() as folder:
        save(Path(folder, "photos/a.jpg"), photo(size))
        out = write(label_map_writer, Path(folder), classes, [LabelMap(labels=labels, classes=tuple(classes))])
        with Image.open(out / "labels/a.png") as picture:
            assert picture.mode == "P"
            np.testing.assert_array_equal(picture, np.array([0, *(category.id for category in classes)])[labels])
        dataset = read_dataset(out, images=Path(folder, "photos"))
    assert list(dataset.classes) == classes
    np.testing.assert_array_equal(dataset.examples[0].read_label_map(), labels)


@pytest.mark.parametrize("kind", [*INSTANCE_WRITERS, "label maps"])
def test_clashing_and_turned_photos_keep_their_own_results(tmp_path, kind):
    for name in ("a.jpg", "a.png", "sub/a.jpg"):
        save_turned(tmp_path / "photos" / name, photo())
    if kind in INSTANCE_WRITERS:
        results = [FOUND, instances_of(FOUND.masks[:1], [0], CLASSES), instances_of(FOUND.masks[:0], [], CLASSES)]
        dataset = read_dataset(write(INSTANCE_WRITERS[kind], tmp_path, CLASSES, results) / DATA[kind])
    else:
        maps = [np.tensordot(values, FOUND.masks, 1).astype(np.uint8) for values in ([1, 2], [1, 0], [0, 0])]
        out = write(label_map_writer, tmp_path, CLASSES, [LabelMap(labels=labels, classes=CLASSES) for labels in maps])
        dataset = read_dataset(out, images=tmp_path / "photos")
    assert [len(example.labels) for example in dataset.examples] == [2, 1, 0]
    assert sorted(dataset.examples[0].boxes.tolist()) == FOUND.boxes.tolist()
    assert np.abs(dataset.examples[0].read_image().astype(int) - photo()).mean() < 3


@pytest.mark.parametrize("ids", [("k", "p"), (0, 20_000)])
def test_ids_that_a_format_cannot_hold_become_positions(tmp_path, ids):
    classes = tuple(map(Category, ids, ["kiwi", "plum"]))
    with label_map_writer(tmp_path, classes), INSTANCE_WRITERS["yolo"](tmp_path, classes):
        assert json.loads((tmp_path / "classes.json").read_text()) == {"0": "background", "1": "kiwi", "2": "plum"}
        assert (tmp_path / "yolo/data.yaml").read_text().endswith("names:\n  0: kiwi\n  1: plum\n")


def test_overlays_are_never_taken_for_lost_photos(tmp_path):
    path = save(tmp_path / "photos/a.jpg", photo())
    out = write(INSTANCE_WRITERS["coco"], tmp_path, CLASSES, [FOUND])
    save_overlay(out, find_photos([path])[0], photo(), FOUND)
    path.unlink()
    assert_refused(read_dataset(out / "instances.json").examples[0].read_image, "no such image")


def test_coco_holds_nothing_back_in_memory(tmp_path):
    many = instances_of(FOUND.masks[[0, 1] * 5], [0, 1] * 5, CLASSES)
    with INSTANCE_WRITERS["coco"](tmp_path, CLASSES) as add:
        tracemalloc.start()
        for number in range(100):
            add(PhotoFile(tmp_path / "a.jpg", f"{number}.jpg", str(number)), many)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held < (tmp_path / "instances.json").stat().st_size / 4
