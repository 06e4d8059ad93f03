import pytest

from eninst_jax.data.reading import read_dataset
from tests.data.scenes import assert_refused, assert_scene, photo, save, write_scene, yolo_lines

NAMES = "names: [kiwi, plum]\n"


@pytest.mark.parametrize("polygons", [False, True])
@pytest.mark.parametrize("line_end", ["\n", " 0.87\n", " \t\n\n"], ids=["plain", "scores", "blanks"])
def test_boxes_and_polygons(tmp_path, polygons, line_end):
    data = write_scene("yolo", tmp_path)
    save(tmp_path / "labels/train/a.txt", yolo_lines(polygons).replace("\n", line_end))
    assert_scene(read_dataset(data), masks=polygons)


def test_keypoints_are_not_polygons(tmp_path):
    data = write_scene("yolo", tmp_path)
    save(data, f"{data.read_text()}kpt_shape: [2, 3]\n")
    save(tmp_path / "labels/train/a.txt", yolo_lines(False).replace("\n", " .1 .2 2 .3 .4 2\n"))
    assert_scene(read_dataset(data), masks=False)
    assert_scene(read_dataset(tmp_path / "images/train"), masks=False)


def test_empty_and_missing_label_files_mean_no_objects(tmp_path):
    data = write_scene("yolo", tmp_path)
    for name in ("empty", "missing"):
        save(tmp_path / f"images/train/{name}.png", photo())
    save(tmp_path / "labels/train/empty.txt", "")
    save(tmp_path / "labels/train/classes.txt", "kiwi\nplum\n")
    assert [len(example.labels) for example in read_dataset(data).examples] == [2, 0, 0]


@pytest.mark.parametrize(
    ("description", "folder"),
    [
        ("train: ../train/images\nval: ../valid/images\nnc: 2", "train/images"),
        ("path: ../datasets/fruit\ntrain: images/train\ntest:", "images/train"),
        ("path: inner\ntrain: [images/one]", "inner/images/one"),
        ("train: /content/fruit/images", "images"),
        ("path: C:\\data\\fruit\ntrain: images\\train", "images/train"),
        ("val: together", "together"),
        ("train: list.txt", "images/train"),
    ],
)
def test_layouts(tmp_path, description, folder):
    root = tmp_path / "set"
    save(root / folder / "a.png", photo())
    save(root / folder.replace("images", "labels") / "a.txt", yolo_lines())
    save(root / "list.txt", "data/images/train/a.png\n")
    assert_scene(read_dataset(save(root / "data.yaml", f"{description}\n{NAMES}")))


@pytest.mark.parametrize(
    ("names", "images", "labels"),
    [("classes.txt", ".", "."), ("classes.txt", "images", "labels"), ("obj.names", "obj_train_data", "obj_train_data")],
    ids=["labelImg", "Label Studio", "CVAT"],
)
def test_exports_without_yaml(tmp_path, names, images, labels):
    save(tmp_path / images / "a.png", photo())
    save(tmp_path / labels / "a.txt", yolo_lines(False))
    save(tmp_path / names, "kiwi\nplum\n")
    assert_scene(read_dataset(tmp_path), masks=False)


def test_splits(tmp_path):
    save(write_scene("yolo", tmp_path), f"train: images/train\nval: images/val\n{NAMES}")
    save(tmp_path / "images/val/b.png", photo())
    save(tmp_path / "labels/val/b.txt", yolo_lines())
    for source, split, name in (("data.yaml", "train", "a"), ("data.yaml", "val", "b"), ("images/val", "train", "b")):
        assert [example.name for example in read_dataset(tmp_path / source, split=split).examples] == [f"{name}.png"]


@pytest.mark.parametrize(
    ("names", "expected"),
    [("names: [no, 007]", ["no", "007"]), ("names:\n  0: 苹果\n  '1': null", ["苹果", "null"]), ("nc: 2", None)],
)
def test_names_stay_text(tmp_path, names, expected):
    dataset = read_dataset(save(write_scene("yolo", tmp_path), f"train: images/train\n{names}"))
    assert [(c.id, c.name) for c in dataset.classes] == list(enumerate(expected or ["class_0", "class_1"]))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("2 .5 .5 .1 .1", "class 2 has no name"),
        ("0 30 20 10 10", "past 1"),
        ("0 0,5 0,5 0,1 0,1", "decimals"),
        ("kiwi .5 .5 .1 .1", "class number"),
        ("0 .5 .5 .1", "cannot read"),
        ("0 .5 .5 .1 nan", "cannot read"),
    ],
)
def test_broken_lines(tmp_path, line, words):
    data = write_scene("yolo", tmp_path)
    save(tmp_path / "labels/train/a.txt", yolo_lines() + line)
    assert_refused(lambda: read_dataset(data), "a.txt, line 3", words)


@pytest.mark.parametrize(
    ("description", "words"),
    [
        ("train: [", "broken YAML"),
        ("train: images/train", "class names"),
        (NAMES, "no images"),
        (f"train: val/images\n{NAMES}", "val/images"),
    ],
)
def test_broken_descriptions(tmp_path, description, words):
    data = save(write_scene("yolo", tmp_path), description)
    assert_refused(lambda: read_dataset(data), "data.yaml", words)


def test_no_label_files_at_all(tmp_path):
    data = write_scene("yolo", tmp_path)
    (tmp_path / "labels/train/a.txt").unlink()
    assert_refused(lambda: read_dataset(data), "no label files")
