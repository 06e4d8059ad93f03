"""Where an example's pixels come from. Each source is small, picklable, and decodes only when asked."""

import dataclasses
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
from jaxtyping import UInt8

from eninst_jax.data.files import on_disk
from eninst_jax.data.images import check_image, read_image
from eninst_jax.data.rle import Rle, rle_from_mask, rle_from_polygons
from eninst_jax.records import Size


class ImageSource(Protocol):
    def read(self, size: Size) -> UInt8[np.ndarray, "h w 3"]: ...


class MaskSource(Protocol):
    def exists(self) -> bool:
        """False for a record that turns out to hold no mask, such as a polygon of two points."""

    def rle(self, size: Size) -> Rle: ...


class IndexSource(Protocol):
    """A picture whose values are class or object numbers."""

    def read(self, size: Size) -> UInt8[np.ndarray, "h w"]: ...


@dataclasses.dataclass(frozen=True, slots=True)
class ImageFile:
    path: Path

    def read(self, size: Size) -> UInt8[np.ndarray, "h w 3"]:
        return read_image(on_disk(self.path), size=size)

    def check(self, size: Size) -> None:
        check_image(on_disk(self.path), size)


@dataclasses.dataclass(frozen=True, slots=True, eq=False)
class InMemory:
    pixels: np.ndarray

    def read(self, size: Size) -> np.ndarray:
        return self.pixels


class EncodedMask(msgspec.Struct, frozen=True):
    encoded: Rle

    def exists(self) -> bool:
        return True

    def rle(self, size: Size) -> Rle:
        return self.encoded


class PolygonMask(msgspec.Struct, frozen=True):
    """The union of polygons of three or more points, in pixels."""

    polygons: tuple[np.ndarray, ...]

    def exists(self) -> bool:
        return True

    def rle(self, size: Size) -> Rle:
        return rle_from_polygons(self.polygons, size)


class IndexedMask(msgspec.Struct, frozen=True):
    """The pixels of one value in a picture of object numbers."""

    indices: IndexSource
    value: int

    def exists(self) -> bool:
        return True

    def rle(self, size: Size) -> Rle:
        return rle_from_mask(self.indices.read(size) == self.value)


@dataclasses.dataclass(frozen=True, slots=True)
class ClassMap:
    """A picture of class numbers, and for each of its 256 values the value that the label map gets."""

    indices: IndexSource
    table: bytes

    def read(self, size: Size) -> UInt8[np.ndarray, "h w"]:
        return np.frombuffer(self.table, np.uint8)[self.indices.read(size)]
