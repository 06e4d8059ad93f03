"""YOLO's text files of boxes or polygons, one for each photo, in shares of the upright photo's sides."""

import math
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import files_under, loose, read_text
from eninst_jax.data.images import image_size
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset
from eninst_jax.data.readers.yolo_layout import YoloLayout
from eninst_jax.data.sources import ImageFile, PolygonMask
from eninst_jax.errors import UserError
from eninst_jax.records import Category, Size

# Shapes may overhang the photo, but a share past this is a coordinate in pixels.
_LARGEST_SHARE = 2


def read_yolo(layout: YoloLayout) -> Dataset:
    present = {loose(str(path)): path for folder in layout.label_folders() for path in files_under(folder, [".txt"])}
    photos, used = [], set()
    for entry in layout.entries:
        size, labels = image_size(entry.image), present.get(loose(str(entry.labels)))
        objects = _objects(labels, size, layout.names, layout.has_keypoints) if labels else []
        photos.append(Photo(name=entry.name, size=size, image=ImageFile(entry.image), objects=objects))
        used.add(labels)
    for path in present.values() if layout.whole_folders else ():
        if path not in used and _numbers(read_text(path).split()[:5]):
            raise UserError(f"{path}: these labels have no image. Restore it, remove them, or use --images.")
    if used == {None}:
        raise UserError(f"{layout.source}: no label files, such as {layout.entries[0].labels}. Put them there.")
    categories: dict[Hashable, Category] = {number: Category(number, name) for number, name in layout.names.items()}
    return build_dataset(layout.source, photos, categories, layout.notes)


def _numbers(words: Sequence[str]) -> list[float]:
    """Empty unless there are 5 or more, all finite."""
    try:
        numbers = list(map(float, words))
    except ValueError:
        return []
    return numbers if len(numbers) >= 5 and all(map(math.isfinite, numbers)) else []


def _objects(path: Path, size: Size, names: Mapping[int, str], has_keypoints: bool) -> list[Labelled]:
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        where = f"{path}, line {number}"
        if not (numbers := _numbers(words)):
            raise UserError(
                f"{where}: cannot read {line[:60]!r}. Give a class number, then a box or a polygon, with spaces "
                "between the numbers and points for decimals."
            )
        label, *shares = numbers[:5] if has_keypoints else numbers
        if label not in names:
            raise UserError(f"{where}: class {words[0]} has no name. Add it to the list of names, or correct it.")
        # An odd number at the end is a detector's score.
        pairs = np.reshape(shares[: len(shares) // 2 * 2], (-1, 2))
        if np.abs(pairs).max() > _LARGEST_SHARE:
            raise UserError(f"{where}: coordinates run past 1. Divide them by the image's width and height.")
        points = pairs * size[::-1]
        if len(points) == 2:
            objects.append(Labelled(int(label), [*(points[0] - points[1] / 2), *(points[0] + points[1] / 2)]))
        else:
            # Rounding takes a point back onto the corner of a pixel that six decimals moved it off.
            points = points.round(2)
            objects.append(Labelled(int(label), [*points.min(0), *points.max(0)], PolygonMask((points,))))
    return objects
