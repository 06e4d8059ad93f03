import numpy as np
import pytest
import scipy.io

from eninst_jax.data.reading import read_dataset
from eninst_jax.data.shots import select_classes
from tests.data import scenes
from tests.data.scenes import OBJECTS, assert_refused, assert_scene, class_picture, photo, save, voc_xml

BOXES = [box for _, box in OBJECTS]
CAT, DOG = 8, 12


def write_pets(root, values):
    split = scenes.write_scene("voc", root)
    save(root / "Annotations/a.xml", voc_xml(objects=zip(["cat", "dog"], BOXES, strict=True)))
    save(root / "SegmentationClass/a.png", scenes.palette_picture(values))
    return split


def test_the_class_picture_and_its_void_make_the_label_map(tmp_path):
    values = class_picture((CAT, DOG))
    values[0] = 255
    dataset = read_dataset(write_pets(tmp_path, values))
    assert len(dataset.classes) == 20
    np.testing.assert_array_equal(dataset.examples[0].read_label_map(), values)
    dogs = select_classes(dataset, ["dog"]).examples[0].read_label_map()
    np.testing.assert_array_equal(dogs, np.where(values == 255, 255, values == DOG))


def test_cats_and_dogs_under_a_users_own_values_are_not_vocs(tmp_path):
    dataset = read_dataset(write_pets(tmp_path, class_picture()))
    assert [category.name for category in dataset.classes] == ["cat", "dog"]
    np.testing.assert_array_equal(dataset.examples[0].read_label_map(), class_picture())


def test_class_pictures_without_xml(tmp_path):
    split = write_pets(tmp_path, class_picture((CAT, DOG)))
    (tmp_path / "Annotations/a.xml").unlink()
    example = read_dataset(split).examples[0]
    assert (example.labels + 1).tolist() == [CAT, DOG]
    np.testing.assert_array_equal(example.boxes, BOXES)


def test_sbd(tmp_path):
    save(tmp_path / "img/a.jpg", photo())
    (tmp_path / "inst").mkdir()
    record = {"Segmentation": class_picture(), "Categories": np.array([[DOG], [CAT]], np.uint8)}
    scipy.io.savemat(tmp_path / "inst/a.mat", {"GTinst": record})
    example = read_dataset(save(tmp_path / "train.txt", "a\n")).examples[0]
    assert example.read_image().shape == photo().shape
    np.testing.assert_array_equal(example.boxes, BOXES)
    np.testing.assert_array_equal(example.read_label_map(), class_picture((DOG, CAT)))


def test_a_class_list_skips_absent_images_and_a_missing_file_is_named(tmp_path):
    scenes.write_scene("voc", tmp_path)
    assert len(read_dataset(save(tmp_path / "ImageSets/Main/kiwi_val.txt", "a  1\nb -1\n")).examples) == 1
    assert_refused(lambda: read_dataset(save(tmp_path / "ImageSets/Main/val.txt", "a\nb\n")), "b.xml", "missing")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a.png", r"C:\old\IMG_7.jpg"),
        ("<width>64", "<width>0"),
        ("<xmin>5<", "<xmin> 5.0 <"),
        ("<annotation>", '<annotation xmlns="urn:voc" verified="yes">'),
        ("<bndbox>", "<part><name>stem</name><bndbox><xmin>1</xmin></bndbox></part><bndbox>"),
    ],
)
def test_xml_as_tools_write_it(tmp_path, old, new):
    save(tmp_path / "images/a.png", photo())
    save(tmp_path / "annotations/a.xml", voc_xml().replace(old, new))
    for source in (tmp_path, tmp_path / "annotations"):
        assert_scene(read_dataset(source), masks=False)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("</annotation>", "", "broken XML"),
        ("annotation>", "annotations>", "not a VOC file"),
        ("<xmin>5", "<xmin>five", "<xmin> is 'five'"),
        ("kiwi", "", "no <name>"),
    ],
)
def test_broken_xml(tmp_path, old, new, words):
    save(tmp_path / "a.xml", voc_xml().replace(old, new))
    assert_refused(lambda: read_dataset(tmp_path), "a.xml", words)


def test_real_instance_masks_lie_in_their_boxes_and_classes(shared_data):
    for example in read_dataset(shared_data / "VOCdevkit/VOC2007/ImageSets/Segmentation/val.txt").examples[::20]:
        labels = example.read_label_map()
        for index, (left, top, right, bottom) in enumerate(example.boxes.astype(int)):
            mask = example.read_mask(index)
            assert mask[top:bottom, left:right].sum() > 0.9 * mask.sum()
            assert set(labels[mask]) == {example.labels[index] + 1}
