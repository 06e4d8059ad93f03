"""`labels/STEM.png`, palette pictures with 0 for background, and `classes.json`, from index to name."""

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from eninst_jax.data.palette import color_of
from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.results import LabelMap
from eninst_jax.data.writers.common import class_numbers, result_path
from eninst_jax.records import IGNORE_LABEL, Category


@contextlib.contextmanager
def label_map_writer(folder: Path, classes: Sequence[Category]) -> Iterator[Callable[[PhotoFile, LabelMap], None]]:
    numbers = class_numbers(classes, range(1, IGNORE_LABEL))
    names = {0: "background"} | {number: category.name for number, category in zip(numbers, classes, strict=True)}
    (folder / "classes.json").write_text(json.dumps(names, indent=2) + "\n", encoding="ascii")
    indices = [0, *numbers] + [IGNORE_LABEL] * (IGNORE_LABEL - len(numbers))
    palette = np.zeros((256, 3), np.uint8)
    palette[numbers] = [color_of(label) for label in range(len(numbers))]

    def write(photo: PhotoFile, found: LabelMap) -> None:
        picture = Image.fromarray(found.labels).point(indices)
        picture.putpalette(palette.tobytes())
        picture.save(result_path(folder / "labels", photo, ".png"))

    yield write
