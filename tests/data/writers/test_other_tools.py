import numpy as np
import pytest
import supervision
from pycocotools.coco import COCO

from eninst_jax.data.photos import find_photos
from eninst_jax.data.writing import INSTANCE_WRITERS
from eninst_jax.records import Category
from tests.data.scenes import OBJECTS, instances_of, mask, photo, save

CLASSES = (Category(7, "kiwi"), Category(3, "pêche"))
FOUND = instances_of([mask(box) for _, box in OBJECTS], [0, 1], CLASSES)


@pytest.fixture
def out(tmp_path):
    files = find_photos([save(tmp_path / name, photo()) for name in ("a.png", "empty.png")])
    for writer in INSTANCE_WRITERS.values():
        with writer(tmp_path, CLASSES) as write:
            write(files[0], FOUND)
            write(files[1], instances_of(FOUND.masks[:0], [], CLASSES))
    return tmp_path


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools(out):
    coco = COCO(out / "instances.json")
    assert [(image["file_name"], image["width"], image["height"]) for image in coco.imgs.values()] == [
        ("a.png", 64, 48),
        ("empty.png", 64, 48),
    ]
    annotations = coco.imgToAnns[1]
    assert [(a["id"], a["category_id"], a["bbox"], a["area"], a["score"]) for a in annotations] == [
        (1, 7, [4, 6, 16, 16], 192, 0.9),
        (2, 3, [30, 20, 28, 24], 504, 0.5),
    ]
    np.testing.assert_array_equal([coco.annToMask(annotation) for annotation in annotations], FOUND.masks)
    assert len(coco.loadRes(annotations).anns) == 2


@pytest.mark.parametrize("kind", INSTANCE_WRITERS)
def test_supervision(out, kind):
    places = {
        "coco": [out, out / "instances.json"],
        "yolo": [out / "yolo/images", out / "yolo/labels", out / "yolo/data.yaml"],
        "labelme": [out / "labelme", out / "labelme"],
    }
    dataset = getattr(supervision.DetectionDataset, f"from_{kind}")(*map(str, places[kind]), force_masks=True)
    found, empty = (dataset.annotations[path] for path in sorted(dataset.image_paths))
    assert len(empty) == 0
    assert [dataset.classes[number] for number in found.class_id] == FOUND.names
    np.testing.assert_allclose(found.xyxy, FOUND.boxes, atol=0.01)
    # supervision fills a polygon's outline too, which adds a row and a column.
    masks = np.asarray(found.mask)
    assert (masks >= FOUND.masks).all()
    assert (masks != FOUND.masks).sum() <= (0 if kind == "coco" else 2 + 16 + 16 + 28 + 24)
