"""One small labelled scene, and plain writers of it in each format that share no code with the package."""

import json

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from eninst_jax.data.results import Instances
from eninst_jax.data.rle import rle_box, rle_from_mask
from eninst_jax.errors import UserError

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)

HEIGHT, WIDTH = SIZE = (48, 64)
NAMES = ["kiwi", "plum"]
# Class, and xyxy box. Each mask is its box without the top right quarter.
OBJECTS = [("kiwi", (4, 6, 20, 22)), ("plum", (30, 20, 58, 44))]


def polygon(box):
    left, top, right, bottom = box
    x, y = (left + right) // 2, (top + bottom) // 2
    return [[left, top], [x, top], [x, y], [right, y], [right, bottom], [left, bottom]]


def mask(box, size=SIZE):
    left, top, right, bottom = box
    pixels = np.zeros(size, bool)
    pixels[top:bottom, left:right] = True
    pixels[top : (top + bottom) // 2, (left + right) // 2 : right] = False
    return pixels


def photo(size=SIZE):
    """Smooth, so that JPEG keeps it, and different under every turn and flip."""
    y, x = np.meshgrid(np.linspace(0, 255, size[0]), np.linspace(0, 255, size[1]), indexing="ij")
    return np.stack([x, y, np.full(size, 90)], -1).astype(np.uint8)


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        content = Image.fromarray(content)
    if isinstance(content, Image.Image):
        content.save(path, **options)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def save_turned(path, pixels):
    """As a phone held upright does: stored on its side, with EXIF orientation 6."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return save(path, np.rot90(pixels), exif=exif)


def coco_record(name="a.png"):
    annotations = [
        {
            "id": number,
            "image_id": 1,
            "category_id": NAMES.index(label) + 1,
            "bbox": [box[0], box[1], box[2] - box[0], box[3] - box[1]],
            "segmentation": [np.ravel(polygon(box)).tolist()],
            "area": int(mask(box).sum()),
            "iscrowd": 0,
        }
        for number, (label, box) in enumerate(OBJECTS, 1)
    ]
    return {
        "info": {},
        "images": [{"id": 1, "file_name": name, "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": number, "name": label} for number, label in enumerate(NAMES, 1)],
        "annotations": annotations,
    }


def labelme_record(name="a.png"):
    shapes = [{"label": label, "points": polygon(box), "shape_type": "polygon"} for label, box in OBJECTS]
    return {"shapes": shapes, "imagePath": name, "imageData": None, "imageHeight": HEIGHT, "imageWidth": WIDTH}


def voc_xml(name="a.png", objects=OBJECTS):
    nodes = "".join(
        f"<object><name>{label}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
        f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for label, (left, top, right, bottom) in objects
    )
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    return f"<annotation><filename>{name}</filename>{size}{nodes}</annotation>"


def yolo_lines(polygons=True):
    lines = []
    for label, box in OBJECTS:
        corners = np.reshape(box, (2, 2))
        points = polygon(box) if polygons else [corners.mean(0), corners[1] - corners[0]]
        shares = np.divide(points, [WIDTH, HEIGHT]).ravel()
        lines.append(f"{NAMES.index(label)} " + " ".join(f"{share:.6f}" for share in shares))
    return "\n".join(lines) + "\n"


def class_picture(values=(1, 2)):
    return sum(mask(box) * np.uint8(value) for value, (_, box) in zip(values, OBJECTS, strict=True))


def palette_picture(indices):
    picture = Image.fromarray(indices)
    picture.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    return picture


def write_labels(kind, root, name="a.png"):
    """Writes the labels of photo `name`, and returns what to name as DATA and where the photo belongs."""
    stem = name.rpartition(".")[0]
    if kind == "coco":
        return save(root / "labels.json", coco_record(name)), root / name
    if kind == "labelme":
        save(root / f"{stem}.json", labelme_record(name))
        return root, root / name
    if kind == "xml":
        save(root / f"{stem}.xml", voc_xml(name))
        return root, root / name
    if kind == "voc":
        save(root / "Annotations" / f"{stem}.xml", voc_xml(name))
        save(root / "SegmentationObject" / f"{stem}.png", palette_picture(class_picture()))
        return save(root / "ImageSets/Segmentation/train.txt", f"{stem}\n"), root / "JPEGImages" / name
    if kind == "yolo":
        save(root / "labels/train" / f"{stem}.txt", yolo_lines())
        return save(root / "data.yaml", "train: images/train\nnames: [kiwi, plum]\n"), root / "images/train" / name
    assert kind == "pairs"
    save(root / "masks" / f"{stem}.png", class_picture())
    save(root / "classes.json", {"0": "background", "1": "kiwi", "2": "plum"})
    return root, root / "images" / name


FORMATS = ("coco", "labelme", "xml", "voc", "yolo", "pairs")


def write_scene(kind, root, name="a.png"):
    data, place = write_labels(kind, root, name)
    save(place, photo())
    return data


def assert_scene(dataset, *, masks=True, index=0):
    example = dataset.examples[index]
    assert example.size == SIZE
    assert [dataset.classes[label].name for label in example.labels] == [label for label, _ in OBJECTS]
    np.testing.assert_allclose(example.boxes, [box for _, box in OBJECTS], atol=0.01)
    assert np.abs(example.read_image().astype(int) - photo()).mean() < 3
    for number, (_, box) in enumerate(OBJECTS):
        assert example.has_mask(number) == masks
        if masks:
            np.testing.assert_array_equal(example.read_mask(number), mask(box))


def assert_refused(action, *words):
    with pytest.raises(UserError) as caught:
        action()
    message = str(caught.value)
    assert "\n" not in message
    assert all(str(word) in message for word in words), message


def instances_of(masks, labels, classes, scores=None):
    rles = tuple(map(rle_from_mask, masks))
    return Instances(
        size=np.shape(masks)[1:],
        boxes=np.array([rle_box(rle) for rle in rles]).reshape(-1, 4),
        scores=np.linspace(0.9, 0.5, len(rles), dtype=np.float32) if scores is None else scores,
        labels=np.array(labels, np.int32),
        rles=rles,
        classes=tuple(classes),
    )
