"""`labelme/`: one JSON file of polygons beside a copy of each photo."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from eninst_jax.data.outlines import outlines
from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.readers.class_lists import BACKGROUND, IGNORE
from eninst_jax.data.results import Instances
from eninst_jax.data.writers.common import WriteInstances, copy_photo, result_path
from eninst_jax.records import Category


@contextlib.contextmanager
def labelme_writer(folder: Path, classes: Sequence[Category]) -> Iterator[WriteInstances]:
    root = folder / "labelme"
    root.mkdir()
    names = [IGNORE, BACKGROUND, *(category.name for category in classes)]
    (root / "labels.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")

    def write(photo: PhotoFile, found: Instances) -> None:
        record: dict[str, Any] = {
            "version": "5.5.0",
            "flags": {},
            "shapes": [shape for index in range(len(found)) for shape in _shapes(found, index)],
            "imagePath": copy_photo(root, photo).name,
            "imageData": None,
            "imageHeight": int(found.size[0]),
            "imageWidth": int(found.size[1]),
        }
        result_path(root, photo, ".json").write_text(json.dumps(record), encoding="ascii")

    yield write


def _shapes(found: Instances, index: int) -> list[dict[str, Any]]:
    """The parts of one object share a group. An object with an empty mask keeps its box."""
    polygons = outlines(found.rles[index])
    shape = {
        "label": found.classes[found.labels[index]].name,
        "group_id": index + 1 if len(polygons) > 1 else None,
        "description": f"score {found.scores[index]:.3f}",
        "shape_type": "polygon" if polygons else "rectangle",
        "flags": {},
    }
    return [{**shape, "points": points.tolist()} for points in polygons or [found.boxes[index].reshape(2, 2)]]
