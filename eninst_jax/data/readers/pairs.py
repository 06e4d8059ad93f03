"""A folder of photos and their masks. Each connected region of a class is one object."""

import os
from collections.abc import Hashable
from pathlib import Path

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import above, read_json, read_text
from eninst_jax.data.images import needs_turning, open_image
from eninst_jax.data.readers.builder import Photo, build_dataset
from eninst_jax.data.readers.choosing import choose_split
from eninst_jax.data.readers.class_lists import CLASS_LISTS, find_class_list, read_class_list
from eninst_jax.data.readers.index_maps import connected_objects
from eninst_jax.data.readers.mask_pictures import COLORED, color_value, read_mask_picture
from eninst_jax.data.readers.pairing import find_pairs
from eninst_jax.data.rle import rle_union
from eninst_jax.data.sources import EncodedMask, ImageFile
from eninst_jax.errors import UserError
from eninst_jax.records import IGNORE_LABEL, Category

_ONLY_CLASS = Category(1, "object")
_LARGEST_CLASS_NUMBER = 48


def read_pairs(root: Path, images: Path | None, split: str) -> Dataset | None:
    """None if the folder holds no masks."""
    pairs, unmasked = find_pairs(root, images)
    if not pairs:
        return None
    masks, notes = choose_split({mask: str(mask.relative_to(root).parent) for mask in pairs}, split)
    common = os.path.commonpath([pairs[mask].absolute().parent for mask in masks])
    photos = [_photo(pairs[mask], mask, pairs[mask].absolute().relative_to(common).as_posix()) for mask in masks]
    folders = [root / inner for inner in masks[0].relative_to(root).parents] + ([above(root)] if images else [])
    class_list = find_class_list(folders, ("classes.json", "labelmap.txt", *CLASS_LISTS))
    categories = _categories(photos, _read_names(class_list) if class_list else {})
    for photo, mask in zip(photos, masks, strict=True):
        if unknown := _values_in(photo) - {*categories, IGNORE_LABEL}:
            raise UserError(f"{mask}: {_name_of(min(unknown))} is not in {class_list}. Add a name for it.")
        if voids := [part.mask.rle(photo.size) for part in photo.objects if part.mask and part.key not in categories]:
            photo.voids = (EncodedMask(rle_union(voids)),)
            photo.objects = [labelled for labelled in photo.objects if labelled.key in categories]
    if any(photo.voids for photo in photos):
        notes += ["read the value 255 as void; if it is a class, name it in classes.json"]
    notes += [f"left out images without a mask: {len(unmasked)}"] if unmasked else []
    return build_dataset(root, photos, categories, notes)


def _photo(image: Path, mask: Path, name: str) -> Photo:
    positions, values = read_mask_picture(mask)
    size = (positions.shape[0], positions.shape[1])
    with open_image(image) as picture:
        needs_turning(picture, size, image)
    objects = connected_objects(positions, mask, values)
    return Photo(name=name, size=size, image=ImageFile(image), objects=objects)


def _values_in(photo: Photo) -> set[int]:
    return {labelled.key for labelled in photo.objects if isinstance(labelled.key, int)}


def _categories(photos: list[Photo], named: dict[int, Category]) -> dict[Hashable, Category]:
    """By mask value. 255 marks void pixels, unless it is named or is the white of masks of one class."""
    values = list(map(_values_in, photos))
    found = sorted(set().union(*values))
    binary = set(found) <= {1, IGNORE_LABEL} and all(len(some) <= 1 for some in values)
    if len(named) <= 1 and (binary or len(found) == 1):
        only = next(iter(named.values()), _ONLY_CLASS)
        return dict.fromkeys([1, *found], only)
    if named:
        return dict(named.items())
    # Among levels that are spread out to be seen, such as 0, 128 and 255, white is one more class.
    classes = [value for value in found if value != IGNORE_LABEL or found[0] > _LARGEST_CLASS_NUMBER]
    if len(classes) == 1:
        return {classes[0]: _ONLY_CLASS}
    ids = range(1, len(classes) + 1) if classes[-1] >= COLORED else classes
    return {value: Category(number, _name_of(value)) for number, value in zip(ids, classes, strict=True)}


def _name_of(value: int) -> str:
    return f"#{value - COLORED:06x}" if value >= COLORED else f"class_{value}"


def _read_names(path: Path) -> dict[int, Category]:
    """Without the background."""
    if path.name == "labelmap.txt":
        return _read_colors(path)
    if path.suffix == ".json":
        names = read_json(path, dict[int, str], 'a table of classes like {"1": "cat", "2": "dog"}')
    else:
        listed = read_class_list(path)
        names = dict(enumerate(listed, 0 if listed and listed[0].strip("_").lower() == "background" else 1))
    return {value: Category(value, name) for value, name in names.items() if value}


def _read_colors(path: Path) -> dict[int, Category]:
    """CVAT's lines of name:red,green,blue:parts:actions."""
    names: dict[int, Category] = {}
    for line in map(str.strip, read_text(path).splitlines()):
        if not line or line.startswith("#"):
            continue
        try:
            name, color = line.split(":")[:2]
            value = color_value(*map(int, color.split(",")))
        except (ValueError, TypeError) as error:
            raise UserError(f"{path}: cannot read {line[:60]!r}. Give lines like cat:255,0,0::") from error
        if value:
            names[value] = Category(len(names) + 1, name)
    return names
