"""labelme's JSON files, one for each photo."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
from jaxtyping import UInt8

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import above, read_json
from eninst_jax.data.images import check_size, image_size, open_image, read_image
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset, categories_by_name
from eninst_jax.data.readers.class_lists import BACKGROUND, IGNORE, find_class_list, read_class_list
from eninst_jax.data.readers.locating import PhotoFinder
from eninst_jax.data.rle import Rle, rle_box, rle_from_box, rle_from_crop, rle_from_polygons, rle_union
from eninst_jax.data.sources import EncodedMask, ImageFile, ImageSource
from eninst_jax.errors import UserError
from eninst_jax.records import Size

_POLYGONS = ("polygon", "oriented_rectangle", "rotation", "quadrilateral")
# How many points give a shape an area.
_FEWEST_POINTS: dict[str, float] = {
    **dict.fromkeys(("rectangle", "circle", "mask"), 2),
    **dict.fromkeys(_POLYGONS, 3),
    **dict.fromkeys(("point", "points", "line", "linestrip"), np.inf),
}
_UNIT_CIRCLE = np.exp(np.linspace(0, 2j * np.pi, 64, endpoint=False)).view(float).reshape(-1, 2)


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    # A PNG of the shape's box.
    mask: bytes | None = None

    @property
    def kind(self) -> str:
        return (self.shape_type or "polygon").strip().lower()


class _File(msgspec.Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str | None = None
    image_height: int | None = None
    image_width: int | None = None


class _Embedding(msgspec.Struct, rename="camel"):
    image_data: bytes | None = None


@dataclasses.dataclass(frozen=True, slots=True)
class _EmbeddedImage:
    """The copy of the photo that labelme keeps inside its file."""

    path: Path

    def encoded(self) -> bytes | None:
        return read_json(self.path, _Embedding, "a labelme file").image_data

    def read(self, size: Size) -> UInt8[np.ndarray, "h w 3"]:
        return read_image(self.path, size=size, encoded=self.encoded())


def read_labelme(root: Path, files: Sequence[Path], images: Path | None = None) -> Dataset:
    finder = PhotoFinder(root, images)
    photos, skipped = [], 0
    for path in files:
        file = read_json(path, _File, "a labelme file")
        if unknown := {shape.kind for shape in file.shapes} - set(_FEWEST_POINTS):
            raise UserError(f"{path}: a shape of the unknown type {min(unknown)!r}. Draw it as a polygon or rectangle.")
        shapes = [shape for shape in file.shapes if len(shape.points) >= _FEWEST_POINTS[shape.kind]]
        skipped += len(file.shapes) - len(shapes)
        photo = _photo(path, file, finder)
        _add_objects(photo, shapes, path)
        photos.append(photo)
    class_list = find_class_list([root, above(root)])
    listed = [name for name in read_class_list(class_list) if name != BACKGROUND] if class_list else []
    notes = [f"left out shapes without an area, such as points and lines: {skipped}"] if skipped else []
    return build_dataset(root, photos, categories_by_name(photos, listed), [*notes, *finder.notes()])


def _photo(path: Path, file: _File, finder: PhotoFinder) -> Photo:
    name, location = finder.find(path, file.image_path or "")
    embedded = _EmbeddedImage(path)
    encoded = None if location.is_file() else embedded.encoded()
    image: ImageSource = embedded if encoded else ImageFile(location)
    height, width = file.image_height, file.image_width
    size = (height, width) if height and width else image_size(path if encoded else location, encoded or None)
    check_size(size, path)
    return Photo(name=name, size=size, image=image, objects=[])


def _add_objects(photo: Photo, shapes: list[_Shape], path: Path) -> None:
    """Shapes of one label and group are one object."""
    groups: dict[tuple[str, object], list[_Shape]] = {}
    for number, shape in enumerate(shapes):
        if not (label := str(shape.label).strip()) or not np.isfinite(shape.points).all():
            raise UserError(f"{path}: a shape has no label, or a point that is not a number. Correct or remove it.")
        groups.setdefault((label, number if shape.group_id in (None, "") else str(shape.group_id)), []).append(shape)
    for (label, _), group in groups.items():
        boxes, rles = zip(*(_region(shape, photo.size, path) for shape in group), strict=True)
        corners = np.concatenate(boxes)
        box = np.concatenate([corners.min(0), corners.max(0)])
        mask = EncodedMask(rle_union(drawn)) if (drawn := [rle for rle in rles if rle]) else None
        if label == IGNORE:
            photo.voids += (mask or EncodedMask(rle_from_box(box, photo.size)),)
        elif label != BACKGROUND:
            photo.objects.append(Labelled(label, box.tolist(), mask))


def _region(shape: _Shape, size: Size, path: Path) -> tuple[np.ndarray, Rle | None]:
    """Points that span the shape's box, and its mask if it is more than a box."""
    points = np.array(shape.points)
    if shape.kind == "mask" and shape.mask:
        left, top = points.min(0).clip(-(2**31), 2**31).astype(int).tolist()
        with open_image(path, shape.mask) as picture:
            rle = rle_from_crop(np.asarray(picture.convert("L")) > 0, (top, left), size)
        return rle_box(rle).reshape(2, 2), rle
    if shape.kind == "circle":
        points = points[0] + np.hypot(*(points[1] - points[0])) * _UNIT_CIRCLE
    return points, rle_from_polygons([points], size) if shape.kind in (*_POLYGONS, "circle") else None
