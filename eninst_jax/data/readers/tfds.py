"""Prepared tensorflow-datasets, read through Grain. Nothing is downloaded, and TensorFlow is not needed."""

import dataclasses
import functools
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import some
from eninst_jax.data.images import open_image, stored_pixels
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset
from eninst_jax.data.readers.tfrecords import TfRecords
from eninst_jax.data.rle import Rle, rle_from_mask
from eninst_jax.errors import UserError
from eninst_jax.records import Category, Size


@dataclasses.dataclass(frozen=True)
class _Split:
    """Small enough to send to a worker, which opens the files for itself."""

    source: str
    folder: str
    split: str


@dataclasses.dataclass(frozen=True, slots=True)
class _Record:
    split: _Split
    index: int

    def picture(self, encoded: bytes) -> Any:
        return open_image(f"{self.split.source}, record {self.index}", encoded)

    def read(self, size: Size) -> UInt8[np.ndarray, "h w 3"]:
        with self.picture(_open(self.split)[self.index]["image"]) as picture:
            # TFDS takes no notice of EXIF, so its labels are on the pixels as stored.
            return stored_pixels(picture, self.split.source)


@dataclasses.dataclass(frozen=True, slots=True)
class _Mask:
    """LVIS has a picture for each object. COCO's panoptic set has one picture, whose colours spell the objects' ids."""

    record: _Record
    index: int

    def exists(self) -> bool:
        return True

    def rle(self, size: Size) -> Rle:
        row = _open(self.record.split)[self.record.index]
        if "panoptic_image" in row:
            with self.record.picture(row["panoptic_image"]) as picture:
                ids = np.asarray(picture.convert("RGB")) @ np.array([1, 1 << 8, 1 << 16])
            return rle_from_mask(ids == row["panoptic_objects"]["id"][self.index])
        with self.record.picture(row["objects"]["segmentation"][self.index]) as picture:
            return rle_from_mask(np.asarray(picture.convert("L")) > 0)


def read_tfds(source: str, data_dir: Path | None = None) -> Dataset:
    if not (match := re.fullmatch(r"tfds:([^\[]+):(\w[^:\[]*(?:\[.*)?)", source)):
        raise UserError(f"{source}: name a data set and a split, as in tfds:voc/2007:train.")
    builder = _find_builder(source, match[1], data_dir)
    features = builder.info.features
    key = next((key for key in ("objects", "panoptic_objects") if key in features), None)
    if key is None or "image" not in features or not {"bbox", "label"} <= set(features[key].keys()):
        raise UserError(
            f"{source}: it has no image with objects, each with a bbox and a label. Choose a detection set."
        )
    split = _Split(source, str(builder.data_path), match[2])
    rows = _open(split)
    photos = [_photo(_Record(split, index), rows[index], key) for index in range(len(rows))]
    names = features[key]["label"].names
    categories: dict[Hashable, Category] = {label: Category(label, name) for label, name in enumerate(names)}
    return build_dataset(source, photos, categories)


def _find_builder(source: str, name: str, data_dir: Path | None) -> Any:
    try:
        from tensorflow_datasets.core import read_only_builder, registered
    except ImportError as error:
        raise UserError(f"{source}: tensorflow-datasets is not installed. Install eninst-jax[tfds].") from error
    try:
        return read_only_builder.builder_from_files(name, data_dir=data_dir)
    except (registered.DatasetNotFoundError, ValueError, OSError) as error:
        raise UserError(
            f"{source}: no prepared data set {name} in {data_dir or 'the TFDS folder'}. Prepare it, add its config as "
            "in voc/2007, or name the folder with TFDS_DATA_DIR or --images."
        ) from error


@functools.lru_cache(maxsize=8)
def _open(split: _Split) -> Any:
    """The split's records, with their pictures still encoded."""
    import grain
    import tensorflow_datasets as tfds
    from tensorflow_datasets.core import example_parser

    info = tfds.builder_from_directory(split.folder).info
    try:
        files = info.splits[split.split].file_instructions
    except (KeyError, ValueError, AssertionError) as error:
        raise UserError(f"{split.source}: no split {split.split!r}. Choose from {some(info.splits)}.") from error
    if missing := [file.filename for file in files if not tfds.core.Path(file.filename).exists()]:
        raise UserError(f"{missing[0]}: this file of the data set is missing. Prepare the data set again.")
    if info.file_format not in (tfds.core.FileFormat.ARRAY_RECORD, tfds.core.FileFormat.TFRECORD):
        raise UserError(f"{split.source}: its file format can't be read. Prepare it with file_format=array_record.")
    indexed = info.file_format == tfds.core.FileFormat.ARRAY_RECORD
    records = grain.sources.ArrayRecordDataSource(files) if indexed else TfRecords(files)
    parser = example_parser.ExampleParserNp(info.features.get_serialized_info())
    return grain.MapDataset.source(records).map(parser.parse_example)


def _photo(record: _Record, row: dict[str, Any], key: str) -> Photo:
    with record.picture(row["image"]) as picture:
        width, height = picture.size
    fields = row[key]
    has_masks = "segmentation" in fields or "panoptic_image" in row
    no = np.zeros(len(fields["label"]), bool)
    # Boxes are (top, left, bottom, right), as shares of the sides.
    boxes = (np.reshape(fields["bbox"], (-1, 4))[:, [1, 0, 3, 2]] * np.array([width, height] * 2)).tolist()
    columns = zip(fields["label"], boxes, fields.get("is_crowd", no), fields.get("is_difficult", no), strict=True)
    objects = [
        Labelled(int(label), box, _Mask(record, index) if has_masks else None, bool(crowd), bool(difficult))
        for index, (label, box, crowd, difficult) in enumerate(columns)
        if label >= 0  # TFDS's mark for an object without a class.
    ]
    number = int(row.get("image/id", record.index + 1))
    name = row["image/filename"].decode() if "image/filename" in row else f"{number}.jpg"
    return Photo(id=number, name=name, size=(height, width), image=record, objects=objects)
