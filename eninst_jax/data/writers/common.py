"""What the writers share."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeAlias

from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.results import Instances
from eninst_jax.records import Category

WriteInstances: TypeAlias = Callable[[PhotoFile, Instances], None]


def result_path(folder: Path, photo: PhotoFile, suffix: str) -> Path:
    path = folder / (photo.stem + suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def copy_photo(folder: Path, photo: PhotoFile) -> Path:
    """For tools that find a photo by where it lies, relative to its labels."""
    return shutil.copyfile(photo.path, result_path(folder, photo, photo.path.suffix))


def class_numbers(classes: Sequence[Category], allowed: range) -> list[int]:
    """The user's own ids if the format can hold them all, and otherwise the first of `allowed` in order."""
    ids = [category.id for category in classes if isinstance(category.id, int) and category.id in allowed]
    return ids if len(set(ids)) == len(classes) else list(allowed[: len(classes)])
