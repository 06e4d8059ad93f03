"""Chooses the reader for what a user names as DATA."""

import os
from pathlib import Path

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import on_disk
from eninst_jax.data.readers.choosing import check_split
from eninst_jax.data.readers.coco import read_coco
from eninst_jax.data.readers.folders import json_format, read_folder
from eninst_jax.data.readers.labelme import read_labelme
from eninst_jax.data.readers.tfds import read_tfds
from eninst_jax.data.readers.voc import read_voc_files, read_voc_split
from eninst_jax.data.readers.yolo import read_yolo
from eninst_jax.data.readers.yolo_layout import YAML_SUFFIXES, layout_of_yaml
from eninst_jax.data.shapes import read_shapes
from eninst_jax.errors import UserError


def read_dataset(
    path: str | os.PathLike[str], *, images: str | os.PathLike[str] | None = None, split: str = "train"
) -> Dataset:
    """Reads labels in any supported format. Photos are decoded later, when they are needed.

    Args:
        path: A COCO JSON file, a VOC split file, a YOLO data.yaml, a folder that holds one of those, a folder of
            labelme files, VOC XML files or image and mask pairs, or `tfds:NAME:SPLIT`.
        images: The photos' folder, if it is not in the format's usual place. For `tfds:`, TFDS's data folder.
        split: "train", "val" or "test": which to read where `path` holds several.
    """
    check_split(split)
    folder = None if images is None else Path(images).expanduser()
    if folder and not folder.is_dir():
        raise UserError(f"{folder}: no such folder. Give --images the folder that holds the photos.")
    name = os.fspath(path)
    if name.startswith("shapes:"):
        return read_shapes(name)
    if name.startswith("tfds:"):
        return read_tfds(name, folder)
    place = on_disk(Path(name).expanduser())
    if not name or not place.exists():
        raise UserError(f"{name or 'DATA'}: no such file or folder. Check the path.")
    return read_folder(place, folder, split) if place.is_dir() else _read_file(place, folder, split)


def _read_file(path: Path, images: Path | None, split: str) -> Dataset:
    suffix = path.suffix.lower()
    if suffix == ".json":
        return read_labelme(path.parent, [path], images) if json_format(path) == "labelme" else read_coco(path, images)
    if suffix in YAML_SUFFIXES:
        return read_yolo(layout_of_yaml(path, images, split))
    if suffix == ".txt":
        return read_voc_split(path, images)
    if suffix == ".xml":
        return read_voc_files(path.parent, [path], images)
    if suffix == ".zip":
        raise UserError(f"{path}: this is an archive. Unzip it and name the folder.")
    raise UserError(f"{path}: not a label file. Name a COCO JSON file, a data.yaml, a VOC split file or a folder.")
