"""Pictures whose values number classes or objects: palette PNGs, and SBD's MATLAB files."""

import dataclasses
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8

from eninst_jax.data.dataset import check_object_count
from eninst_jax.data.images import open_image
from eninst_jax.data.readers.builder import Labelled
from eninst_jax.data.rle import rle_from_crop
from eninst_jax.data.sources import EncodedMask
from eninst_jax.errors import UserError
from eninst_jax.records import Size


def check_shape(indices: np.ndarray, size: Size, path: Path) -> np.ndarray:
    if indices.shape != size:
        found = " x ".join(map(str, indices.shape[::-1]))
        raise UserError(f"{path}: the mask is {found} pixels but its image is {size[1]} x {size[0]}. Export it again.")
    return indices


@dataclasses.dataclass(frozen=True, slots=True)
class IndexPng:
    path: Path

    def read(self, size: Size) -> UInt8[np.ndarray, "h w"]:
        with open_image(self.path) as image:
            if image.mode not in ("P", "L"):
                raise UserError(f"{self.path}: a mask in {image.mode} colours. Save it as a palette or grey PNG.")
            return check_shape(np.asarray(image), size, self.path)


@dataclasses.dataclass(frozen=True, slots=True)
class SbdMat:
    path: Path
    record: str

    def load(self) -> dict[str, Any]:
        import scipy.io

        try:
            record = scipy.io.loadmat(self.path)[self.record]
            return {name: record[name][0, 0] for name in ("Segmentation", "Categories") if name in record.dtype.names}
        except (OSError, ValueError, KeyError, TypeError, zlib.error, scipy.io.matlab.MatReadError) as error:
            raise UserError(f"{self.path}: cannot read its {self.record} ({error}). Copy the file again.") from error

    def read(self, size: Size) -> UInt8[np.ndarray, "h w"]:
        return check_shape(self.load()["Segmentation"].astype(np.uint8), size, self.path)


def numbered_regions(indices: np.ndarray) -> Iterator[tuple[int, tuple[slice, slice]]]:
    """Each value above 0 that occurs, and the rows and columns that it spans."""
    import scipy.ndimage

    return ((value, spans) for value, spans in enumerate(scipy.ndimage.find_objects(indices), 1) if spans)


def box_of(spans: tuple[slice, slice]) -> tuple[int, int, int, int]:
    return spans[1].start, spans[0].start, spans[1].stop, spans[0].stop


def connected_objects(
    classes: UInt8[np.ndarray, "h w"], path: Path, keys: Sequence[int] = range(256)
) -> list[Labelled]:
    """One object for each 8-connected region of a value above 0, with `keys[value]` as its key."""
    import scipy.ndimage

    objects: list[Labelled] = []
    for value, (rows, columns) in numbered_regions(classes):
        regions, count = scipy.ndimage.label(classes[rows, columns] == value, np.ones((3, 3)))
        check_object_count(len(objects) + count, path)
        for number, spans in numbered_regions(regions):
            left, top, right, bottom = np.add(box_of(spans), [columns.start, rows.start] * 2).tolist()
            rle = rle_from_crop(regions[spans] == number, (top, left), (classes.shape[0], classes.shape[1]))
            objects.append(Labelled(keys[value], (left, top, right, bottom), EncodedMask(rle)))
    return objects
