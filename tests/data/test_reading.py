import pickle
import shutil
import unicodedata

import numpy as np
import pytest

from eninst_jax.data.reading import read_dataset
from tests.data import scenes
from tests.data.scenes import FORMATS, assert_refused, assert_scene, photo, save, write_labels, write_scene

each_format = pytest.mark.parametrize("kind", FORMATS)


@each_format
@pytest.mark.parametrize("name", ["a.png", "IMG_1.JPG", "été à Köln v1.2.webp"])
def test_formats_agree_named_by_file_or_by_folder(tmp_path, kind, name):
    data = write_scene(kind, tmp_path, name)
    for source in (data, tmp_path):
        dataset = read_dataset(source)
        assert [example.name for example in dataset.examples] == [name]
        assert_scene(pickle.loads(pickle.dumps(dataset)), masks=kind != "xml")


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"xml"}))
def test_formats_give_the_same_label_map(tmp_path, kind):
    example = read_dataset(write_scene(kind, tmp_path)).examples[0]
    np.testing.assert_array_equal(example.read_label_map(), scenes.class_picture())


@each_format
def test_a_relative_path_from_inside_the_folder(tmp_path, monkeypatch, kind):
    data = write_scene(kind, tmp_path)
    monkeypatch.chdir(tmp_path if data.is_dir() else data.parent)
    assert_scene(read_dataset("." if data.is_dir() else data.name), masks=kind != "xml")


@each_format
def test_exif_rotation_is_honoured(tmp_path, kind):
    data, place = write_labels(kind, tmp_path, "a.jpg")
    scenes.save_turned(place, photo())
    assert_scene(read_dataset(data), masks=kind != "xml")


@each_format
def test_accents_as_macos_stores_them(tmp_path, kind):
    data, place = write_labels(kind, tmp_path, "café.png")
    save(place.with_name(unicodedata.normalize("NFD", place.name)), photo())
    assert_scene(read_dataset(data), masks=kind != "xml")


@each_format
def test_byte_order_marks_line_ends_and_litter(tmp_path, kind):
    data = write_scene(kind, tmp_path)
    for path in list(tmp_path.rglob("*.*")):
        if path.suffix != ".png":
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7")
        save(tmp_path / "__MACOSX" / path.with_suffix(".json").name, "junk")
    assert_scene(read_dataset(data), masks=kind != "xml")
    assert len(read_dataset(tmp_path).examples) == 1


@each_format
def test_images_in_another_folder(tmp_path, kind):
    data, _ = write_labels(kind, tmp_path / "project")
    save(tmp_path / "far/away/a.png", photo())
    assert_scene(read_dataset(data, images=tmp_path / "far/away"), masks=kind != "xml")


@each_format
def test_a_missing_image_is_named(tmp_path, kind):
    write_scene(kind, tmp_path, "kept.png")
    data, _ = write_labels(kind, tmp_path, "lost.png")
    assert_refused(lambda: [example.read_image() for example in read_dataset(data).examples], "lost.", "--images")


@pytest.mark.parametrize("kind", sorted(set(FORMATS) - {"yolo"}))
def test_a_photo_resized_after_labelling_is_refused(tmp_path, kind):
    data, place = write_labels(kind, tmp_path)
    save(place, photo((24, 32)))
    assert_refused(lambda: read_dataset(data).examples[0].read_image(), "a.png", "32 x 24", "64 x 48")


@pytest.mark.parametrize("kind", ["labelme", "xml", "yolo", "pairs"])
def test_equal_file_names_in_different_folders(tmp_path, kind):
    for shade, folder in enumerate(["monday", "tuesday"]):
        data, place = write_labels(kind, tmp_path, f"{folder}/a.png")
        save(place, np.full_like(photo(), shade))
    examples = read_dataset(data).examples
    assert [(e.name, e.read_image().max()) for e in examples] == [("monday/a.png", 0), ("tuesday/a.png", 1)]


@pytest.mark.parametrize("kind", ["coco", "labelme", "xml", "pairs"])
def test_one_split_is_read_and_the_user_is_told(tmp_path, kind):
    for split in ("train", "valid"):
        write_scene(kind, tmp_path / split, f"{split}.png")
    for split, name in (("train", "train.png"), ("val", "valid.png"), ("test", "valid.png")):
        dataset = read_dataset(tmp_path, split=split)
        assert [example.name.split("/")[-1] for example in dataset.examples] == [name]
        assert [category.name for category in dataset.classes] == scenes.NAMES
        assert "split" in dataset.notes[0]


def test_the_format_nearest_the_top_wins(tmp_path):
    write_scene("labelme", tmp_path)
    write_scene("yolo", tmp_path / "converted", "b.png")
    dataset = read_dataset(tmp_path)
    assert [example.name for example in dataset.examples] == ["a.png"]
    assert "data.yaml" in dataset.notes[0]


def test_what_is_not_data_is_refused(tmp_path):
    save(tmp_path / "photos/a.jpg", photo())
    save(tmp_path / "photos/settings.json", [1, 2])
    assert_refused(lambda: read_dataset(tmp_path / "photos"), "photos", "no labels")
    assert_refused(lambda: read_dataset(tmp_path / "photos/a.jpg"), "a.jpg", "not a label file")
    assert_refused(lambda: read_dataset(tmp_path / "typo.json"), "typo.json", "no such")
    assert_refused(lambda: read_dataset(save(tmp_path / "export.zip", "")), "Unzip")
    assert_refused(lambda: read_dataset(tmp_path, images=tmp_path / "nowhere"), "nowhere", "no such folder")
    assert_refused(lambda: read_dataset(tmp_path, split="dev"), "'dev'")
    shutil.copy(write_scene("coco", tmp_path), tmp_path / "second.json")
    assert_refused(lambda: read_dataset(tmp_path), "labels.json, second.json", "Name one")


@pytest.mark.parametrize(
    ("sources", "images", "instances"),
    [
        (["balloon", "balloon/annotations/custom_train.json"], 12, 17),
        (["balloon/annotations/custom_val.json"], 13, 50),
        (["exports/cvat-coco", "exports/cvat-coco/annotations/instances_default.json"], 4, 4),
        (["exports/roboflow-boxes", "exports/roboflow-boxes/train/_annotations.coco.json"], 4, 7),
        (["exports/yolo-seg", "exports/yolo-seg/data.yaml", "exports/yolo-seg/labels/train2017"], 8, 29),
        (["exports/labelme/bbox_detection", "exports/labelme/bbox_detection/data_annotated"], 3, 9),
        (["exports/labelme/instance_segmentation", "exports/labelme/instance_segmentation/data_dataset_coco"], 3, 12),
        (["exports/fss1000", "exports/fss1000/support"], 5, 5),
        (["VOCdevkit", "VOCdevkit/VOC2007/ImageSets/Segmentation/train.txt"], 209, 633),
        (["coco-mini/annotations/instances_val2017.json"], 206, 1765),
    ],
)
def test_real_exports(shared_data, sources, images, instances):
    for source in sources:
        dataset = read_dataset(shared_data / source)
        assert (len(dataset.examples), dataset.instance_counts().sum()) == (images, instances)
        assert dataset.examples[-1].read_image().shape == (*dataset.examples[-1].size, 3)


def test_real_labelme_agrees_with_its_own_conversion_to_coco(shared_data):
    folder = shared_data / "exports/labelme/instance_segmentation"
    ours, theirs = read_dataset(folder / "data_annotated"), read_dataset(folder / "data_dataset_coco")
    converted = {example.name.split("/")[-1]: example for example in theirs.examples}
    for example in ours.examples:
        other = converted[example.name]
        assert [ours.classes[label] for label in example.labels] == [theirs.classes[label] for label in other.labels]
        for index in range(len(example.labels)):
            np.testing.assert_array_equal(example.read_mask(index), other.read_mask(index))
