"""Turns what a reader parsed into a `Dataset`, with the checks that every format shares."""

import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import msgspec
import numpy as np

from eninst_jax.data.dataset import Dataset, Example, check_object_count, clip_boxes, has_area, numbered
from eninst_jax.data.files import natural_key
from eninst_jax.data.images import check_size
from eninst_jax.data.sources import ClassMap, ImageSource, MaskSource
from eninst_jax.errors import UserError
from eninst_jax.records import Category, Size


class Labelled(msgspec.Struct, gc=False):
    """One object. `key` stands for its class, and `box` is two opposite corners in pixels."""

    key: Hashable
    box: Sequence[float]
    mask: MaskSource | None = None
    crowd: bool = False
    difficult: bool = False


class Photo(msgspec.Struct, kw_only=True):
    name: str
    size: Size
    image: ImageSource
    objects: list[Labelled]
    # By default, its position from 1.
    id: int | str | None = None
    class_map: ClassMap | None = None
    voids: tuple[MaskSource, ...] = ()


def build_dataset(
    source: str | Path,
    photos: Sequence[Photo],
    categories: Mapping[Hashable, Category],
    notes: Sequence[str] = (),
) -> Dataset:
    """Categories of one name become one class, under the first id that is in use."""
    if not photos:
        raise UserError(f"{source}: it lists no images. Check the export.")
    categories = {key: _tidied(category) for key, category in categories.items()}
    used = {labelled.key for photo in photos for labelled in photo.objects}
    classes = {category.name: category for category in categories.values()}
    classes |= {category.name: category for key, category in reversed(list(categories.items())) if key in used}
    positions = {name: label for label, name in enumerate(classes)}
    labels = {key: positions[category.name] for key, category in categories.items()}
    examples = tuple(_example(source, photo, number, labels) for number, photo in enumerate(photos, 1))
    if empty := sum(len(photo.objects) for photo in photos) - sum(len(example.labels) for example in examples):
        notes = [*notes, f"left out objects that cover no part of their image: {empty}"]
    return Dataset(source=str(source), classes=tuple(classes.values()), examples=examples, notes=tuple(notes))


def _tidied(category: Category) -> Category:
    """Names that look the same are the same, and fit on one line."""
    name = " ".join(unicodedata.normalize("NFC", category.name).split())
    return Category(category.id, name or f"class_{category.id}")


def categories_by_name(photos: Sequence[Photo], listed: Sequence[str] = ()) -> dict[Hashable, Category]:
    """For formats whose keys are class names: the `listed` ones, then the others in natural order, with ids from 1."""
    found = sorted({str(labelled.key) for photo in photos for labelled in photo.objects}, key=natural_key)
    return {category.name: category for category in numbered(list(dict.fromkeys([*listed, *found])))}


def _example(source: str | Path, photo: Photo, number: int, labels: Mapping[Hashable, int]) -> Example:
    where, objects = f"{source}, image {photo.name}", photo.objects
    check_size(photo.size, where)
    check_object_count(len(objects), where)
    boxes = np.array([labelled.box for labelled in objects], np.float64).reshape(-1, 4)
    if not np.isfinite(boxes).all():
        raise UserError(f"{where}: a coordinate is not a finite number. Correct or remove that object.")
    crowd = np.array([labelled.crowd for labelled in objects], bool)
    example = Example(
        id=number if photo.id is None else photo.id,
        name=photo.name,
        size=photo.size,
        boxes=clip_boxes(boxes, photo.size),
        labels=np.array([labels[labelled.key] for labelled in objects], np.int32),
        crowd=crowd,
        ignored=crowd.copy(),
        difficult=np.array([labelled.difficult for labelled in objects], bool),
        image=photo.image,
        masks=tuple(labelled.mask for labelled in objects),
        class_map=photo.class_map,
        voids=photo.voids,
    )
    visible = has_area(example.boxes)
    return example if visible.all() else example.keep_objects(visible)
