"""A split file of Pascal VOC or SBD: a list of image stems, whose labels lie in folders nearby."""

import dataclasses
import os
from pathlib import Path

import numpy as np

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import on_disk, read_text
from eninst_jax.data.images import image_size
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset, categories_by_name
from eninst_jax.data.readers.index_maps import IndexPng, SbdMat, box_of, connected_objects, numbered_regions
from eninst_jax.data.readers.locating import ImagesByStem, with_slashes
from eninst_jax.data.readers.voc_xml import read_voc_annotation
from eninst_jax.data.sources import ClassMap, ImageFile, IndexedMask
from eninst_jax.data.splits import VOC_CLASSES
from eninst_jax.errors import UserError
from eninst_jax.records import IGNORE_LABEL

_SAME_VALUES = bytes(range(256))
_CLASS_FOLDERS = ("SegmentationClass", "SegmentationClassAug")


def read_voc_split(path: Path, images: Path | None = None) -> Dataset:
    above = [Path(os.path.normpath(path.parent / up)) for up in (".", "..", "../..")]
    root = next(
        (r for r in above if any((r / name).is_dir() for name in ("Annotations", "inst", *_CLASS_FOLDERS))), None
    )
    if root is None:
        raise UserError(
            f"{path}: no Annotations folder above this split file. Keep it in VOC's ImageSets/Segmentation or "
            "ImageSets/Main; for YOLO labels, name data.yaml."
        )
    sbd = (root / "inst").is_dir()
    folder = images or root / ("img" if sbd else "JPEGImages")
    by_stem = ImagesByStem(folder)
    photos = []
    for stem in _stems(path):
        image = by_stem.find(stem) or folder / f"{stem}.jpg"
        photos.append(_sbd_photo(root, stem, image) if sbd else _voc_photo(root, stem, image, path))
    is_voc = {labelled.key for photo in photos for labelled in photo.objects} <= set(VOC_CLASSES)
    if not is_voc:
        # The values in other people's class pictures follow a list that these files don't hold.
        for photo in photos:
            photo.class_map = None
    return build_dataset(path, photos, categories_by_name(photos, VOC_CLASSES if is_voc else ()))


def _stems(path: Path) -> list[str]:
    stems = []
    for line in filter(None, map(str.strip, read_text(path).splitlines())):
        first, *rest = line.split()
        if rest in (["1"], ["0"], ["-1"]):  # A class's list in ImageSets/Main, where -1 means absent.
            stems += [] if rest == ["-1"] else [first]
        elif "JPEGImages/" in with_slashes(first):  # The lists that come with SegmentationClassAug hold paths.
            stems.append(Path(with_slashes(first)).stem)
        else:
            stems.append(with_slashes(line))
    return list(dict.fromkeys(stems))


def _voc_photo(root: Path, stem: str, image: Path, split: Path) -> Photo:
    xml, instances = root / "Annotations" / f"{stem}.xml", root / "SegmentationObject" / f"{stem}.png"
    classes = next((IndexPng(png) for name in _CLASS_FOLDERS if (png := root / name / f"{stem}.png").is_file()), None)
    if classes and not xml.is_file():
        size = image_size(classes.path)
        values = classes.read(size)
        objects = connected_objects(np.where(values == IGNORE_LABEL, 0, values), classes.path)
        for labelled in objects:
            labelled.key = _voc_name(labelled.key, classes.path)
    elif (xml := on_disk(xml)).is_file():
        annotation = read_voc_annotation(xml)
        size, objects = annotation.size or image_size(image), annotation.objects
        if instances.is_file():
            for number, labelled in enumerate(objects, 1):
                labelled.mask = IndexedMask(IndexPng(instances), number)
    else:
        raise UserError(f"{split}: it lists {stem!r}, but {xml} is missing. Restore it or remove that line.")
    class_map = ClassMap(classes, _SAME_VALUES) if classes else None
    return Photo(
        id=stem, name=stem + image.suffix, size=size, image=ImageFile(image), objects=objects, class_map=class_map
    )


def _sbd_photo(root: Path, stem: str, image: Path) -> Photo:
    instances = SbdMat(root / "inst" / f"{stem}.mat", "GTinst")
    record = instances.load()
    names = [_voc_name(number, instances.path) for number in record["Categories"].ravel().tolist()]
    regions = numbered_regions(record["Segmentation"].astype(np.uint8))
    objects = [Labelled(names[n - 1], box_of(spans), IndexedMask(instances, n)) for n, spans in regions]
    classes = dataclasses.replace(instances, path=root / "cls" / f"{stem}.mat", record="GTcls")
    return Photo(
        id=stem,
        name=stem + image.suffix,
        size=record["Segmentation"].shape,
        image=ImageFile(image),
        objects=objects,
        class_map=ClassMap(classes, _SAME_VALUES) if classes.path.is_file() else None,
    )


def _voc_name(number: object, path: Path) -> str:
    for value, name in enumerate(VOC_CLASSES, 1):
        if value == number:
            return name
    raise UserError(f"{path}: class {number} is not one of VOC's 20. Give your own classes as image and mask pairs.")
