"""Pascal VOC and SBD: a split file of image stems whose labels lie in folders nearby, or the XML files themselves."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import above, on_disk, read_text
from eninst_jax.data.images import image_size
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset, categories_by_name
from eninst_jax.data.readers.index_maps import IndexPng, SbdMat, box_of, connected_objects, numbered_regions
from eninst_jax.data.readers.locating import IMAGE_FOLDERS, PhotoFinder, with_slashes
from eninst_jax.data.readers.voc_xml import VocAnnotation, read_voc_annotation
from eninst_jax.data.sources import ClassMap, ImageFile, IndexedMask
from eninst_jax.data.splits import VOC_CLASSES
from eninst_jax.errors import UserError
from eninst_jax.records import IGNORE_LABEL

_SAME_VALUES = bytes(range(256))
_CLASS_FOLDERS = ("SegmentationClass", "SegmentationClassAug")


def read_voc_split(path: Path, images: Path | None = None) -> Dataset:
    roots = [path.parent, above(path.parent), above(above(path.parent))]
    root = next(
        (r for r in roots if any((r / name).is_dir() for name in ("Annotations", "inst", *_CLASS_FOLDERS))), None
    )
    if root is None:
        raise UserError(
            f"{path}: no Annotations folder above this split file. Keep it in VOC's ImageSets/Segmentation or "
            "ImageSets/Main; for YOLO labels, name data.yaml."
        )
    sbd = (root / "inst").is_dir()
    folder = images or next((root / name for name in IMAGE_FOLDERS if (root / name).is_dir()), root / "JPEGImages")
    finder, photos = PhotoFinder(folder), []
    for stem in _stems(path):
        image = finder.with_stem((folder / stem).parent, (folder / stem).name) or folder / f"{stem}.jpg"
        photos.append(_sbd_photo(root, stem, image) if sbd else _listed_photo(root, stem, image, path))
    return _build(path, photos, official=True)


def read_voc_files(root: Path, files: Sequence[Path], images: Path | None = None) -> Dataset:
    """XML files as labelImg saves them. In VOC's own layout, the masks come too."""
    finder, photos = PhotoFinder(root, images), []
    for path in files:
        annotation = read_voc_annotation(path)
        name, image = finder.find(path, annotation.file_name)
        photos.append(_xml_photo(above(path.parent), path.stem, annotation, name, image))
    return _build(root, photos, finder.notes(), official=False)


def _build(source: Path, photos: list[Photo], notes: Sequence[str] = (), *, official: bool) -> Dataset:
    is_voc = {labelled.key for photo in photos for labelled in photo.objects} <= set(VOC_CLASSES)
    pictured = [photo for photo in photos if photo.class_map and photo.objects]
    if pictured and not (is_voc and _has_voc_values(pictured[0])):
        # The values in other people's class pictures follow a list that these files don't hold.
        is_voc = False
    is_voc &= official or bool(pictured)
    for photo in photos:
        photo.class_map = photo.class_map if is_voc else None
    return build_dataset(source, photos, categories_by_name(photos, VOC_CLASSES if is_voc else ()), notes)


def _has_voc_values(photo: Photo) -> bool:
    expected = {VOC_CLASSES.index(str(labelled.key)) + 1 for labelled in photo.objects}
    try:
        return bool(photo.class_map and expected & set(np.unique(photo.class_map.read(photo.size)).tolist()))
    except UserError:  # A picture in colours, which the boxes don't need.
        return False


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


def _class_map(root: Path, stem: str) -> ClassMap | None:
    pictures = (root / name / f"{stem}.png" for name in _CLASS_FOLDERS)
    return next((ClassMap(IndexPng(png), _SAME_VALUES) for png in pictures if png.is_file()), None)


def _xml_photo(root: Path, stem: str, annotation: VocAnnotation, name: str, image: Path) -> Photo:
    if (instances := root / "SegmentationObject" / f"{stem}.png").is_file():
        for number, labelled in enumerate(annotation.objects, 1):
            labelled.mask = IndexedMask(IndexPng(instances), number)
    size, class_map = annotation.size or image_size(image), _class_map(root, stem)
    return Photo(name=name, size=size, image=ImageFile(image), objects=annotation.objects, class_map=class_map)


def _listed_photo(root: Path, stem: str, image: Path, split: Path) -> Photo:
    name = stem + image.suffix
    if (xml := on_disk(root / "Annotations" / f"{stem}.xml")).is_file():
        return msgspec.structs.replace(_xml_photo(root, stem, read_voc_annotation(xml), name, image), id=stem)
    class_map = _class_map(root, stem)
    if not (class_map and isinstance(picture := class_map.indices, IndexPng)):
        raise UserError(f"{split}: it lists {stem!r}, but {xml} is missing. Restore it or remove that line.")
    size = image_size(picture.path)
    values = picture.read(size)
    objects = connected_objects(np.where(values == IGNORE_LABEL, 0, values), picture.path)
    for labelled in objects:
        labelled.key = _voc_name(labelled.key, picture.path)
    return Photo(id=stem, name=name, size=size, image=ImageFile(image), objects=objects, class_map=class_map)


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
