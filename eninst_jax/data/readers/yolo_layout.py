"""Where a YOLO data set's photos, label files and class names are."""

import dataclasses
import os
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from eninst_jax.data.files import above, files_under, is_folder, normalized, on_disk, read_text
from eninst_jax.data.images import IMAGE_SUFFIXES
from eninst_jax.data.limits import MAX_CLASSES
from eninst_jax.data.readers.choosing import choose_split, split_named_in
from eninst_jax.data.readers.class_lists import find_class_list, read_class_list
from eninst_jax.data.readers.locating import with_slashes
from eninst_jax.errors import UserError

YAML_SUFFIXES = (".yaml", ".yml")
_NOTHING = ("", "~", "null", "None")


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    name: str
    image: Path
    labels: Path


@dataclasses.dataclass(frozen=True, kw_only=True)
class YoloLayout:
    source: Path
    names: dict[int, str]
    entries: list[Entry]
    # False where a list picks the photos, so that label files may be left over.
    whole_folders: bool = True
    has_keypoints: bool = False
    notes: Sequence[str] = ()

    def label_folders(self) -> list[Path]:
        return sorted({entry.labels.parent for entry in self.entries})


def load_description(path: Path) -> dict[str, Any]:
    """Empty for YAML that is not about YOLO data."""
    try:
        # This loader leaves every value as text, so that classes may be called no, null or 007.
        loaded = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: broken YAML ({' '.join(str(error).split())}). Correct it.") from error
    return loaded if isinstance(loaded, dict) and ("names" in loaded or {"nc", "train"} <= set(loaded)) else {}


def layout_of_yaml(path: Path, images: Path | None, split: str) -> YoloLayout:
    description = load_description(path)
    names = _names(description, path)
    splits = {key: _texts(description.get(key)) for key in description if key in ("train", "val", "valid", "test")}
    keys, notes = choose_split({key: key for key, places in splits.items() if places}, split)
    if not keys:
        raise UserError(f"{path}: it names no images. Add a line such as `train: images/train`.")
    bases = [*(path.parent / with_slashes(base) for base in _texts(description.get("path"))), path.parent]
    places, entries = splits[keys[0]], []
    notes = notes if any(other and other != places for other in splits.values()) else []
    for place in places:
        if place.lower().endswith(".txt"):
            entries += _listed(_locate(place, bases, path), bases, images)
        else:
            entries += _in_folder(_twin(_locate(place, bases, path), "labels", "images"), images, path)
    return YoloLayout(
        source=path,
        names=names,
        entries=_named(entries),
        whole_folders=not any(place.lower().endswith(".txt") for place in places),
        has_keypoints="kpt_shape" in description,
        notes=notes,
    )


def layout_of_folder(folder: Path, images: Path | None, split: str) -> YoloLayout | None:
    """For one split's folder, with a data.yaml above it, and for the exports that list their names in a text file."""
    here = normalized(folder)
    nearby = [here, here / "labels", above(here), above(above(here))]
    if not (path := find_class_list(nearby, ("data.yaml", "dataset.yaml")) or find_class_list(nearby[:3])):
        return None
    description = load_description(path) if path.suffix == ".yaml" else {"names": read_class_list(path)}
    pictures = next((here / name for name in ("images", "obj_train_data") if (here / name).is_dir()), None)
    pictures = pictures or _twin(here, "labels", "images")
    if not description or not set(files_under(_labels_of(pictures), [".txt"])) - {path}:
        return None
    everything = _named(_in_folder(pictures, images, folder))
    entries, notes = choose_split({entry: posixpath.dirname(entry.name) for entry in everything}, split)
    names, has_keypoints = _names(description, path), "kpt_shape" in description
    return YoloLayout(source=folder, names=names, entries=entries, has_keypoints=has_keypoints, notes=notes)


def _texts(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [text for text in values if isinstance(text, str) and text not in _NOTHING]


def _names(description: dict[str, Any], path: Path) -> dict[int, str]:
    names, count = description.get("names"), description.get("nc")
    if not names and isinstance(count, str) and count.isdecimal() and len(count) <= len(str(MAX_CLASSES)):
        names = [f"class_{number}" for number in range(int(count))]
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not (isinstance(names, dict) and names and all(k.isdecimal() and isinstance(v, str) for k, v in names.items())):
        raise UserError(f"{path}: no list of YOLO class names. Add one, such as `names: [cat, dog]`.")
    return {int(number): name for number, name in names.items()}


def _twin(path: Path, old: str, new: str) -> Path:
    """The folder with `new` for the last nearby `old` in its path. Without one, photos and labels share `path`."""
    parts = list(path.parts)
    for index in reversed(range(max(len(parts) - 4, 0), len(parts))):
        if parts[index].lower() == old:
            twin = on_disk(Path(*parts[:index], new)).joinpath(*parts[index + 1 :])
            return twin if is_folder(twin) else path
    return path


def _labels_of(pictures: Path) -> Path:
    return _twin(pictures, "images", "labels")


def _tails(place: str, bases: Sequence[Path]) -> list[Path]:
    """`place` as written, and then without its leading folders, which may be those of another machine."""
    parts = with_slashes(place).split("/")
    tails = [with_slashes(place), *("/".join(parts[start:]) for start in range(1, len(parts)))]
    # "val/images" must not come down to the "images" of another split.
    if len(parts) > 1 and parts[-1] == "images" and split_named_in(parts[-2]):
        tails.pop()
    return [normalized(base / tail) for tail in tails for base in bases]


def _locate(place: str, bases: Sequence[Path], source: Path) -> Path:
    for tail in _tails(place, bases):
        # With --images, the labels alone may be here.
        if any(map(os.path.exists, (tail, _labels_of(tail)))):
            return tail
    raise UserError(f"{source}: it names {place}, which is not here. Correct that line.")


def _in_folder(pictures: Path, images: Path | None, source: Path) -> list[tuple[Path, Path]]:
    labels = _labels_of(pictures)
    if images:
        pictures = images / pictures.name if (images / pictures.name).is_dir() else images
    if not (files := files_under(pictures, IMAGE_SUFFIXES)):
        raise UserError(f"{source}: no images in {pictures}. Restore them, or name their folder with --images.")
    return [(file, labels / file.relative_to(pictures).with_suffix(".txt")) for file in files]


def _listed(path: Path, bases: Sequence[Path], images: Path | None) -> list[tuple[Path, Path]]:
    pairs = []
    for line in filter(None, map(str.strip, read_text(path).splitlines())):
        tails = _tails(line, [path.parent, *bases])
        known = (tail for tail in tails if is_folder(_labels_of(tail.parent)))
        file = next(known, tails[0])
        pairs.append((on_disk(images / file.name if images else file), _labels_of(file.parent) / f"{file.stem}.txt"))
    if not pairs:
        raise UserError(f"{path}: it lists no images. Add their paths, one a line.")
    return pairs


def _named(pairs: Sequence[tuple[Path, Path]]) -> list[Entry]:
    unique = {image.absolute(): (image, labels) for image, labels in pairs}
    common = os.path.commonpath([image.parent for image in unique])
    return [Entry(image.relative_to(common).as_posix(), *pair) for image, pair in unique.items()]
