"""`instances.json`: a whole COCO data set, with RLE masks and scores."""

import contextlib
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.results import Instances
from eninst_jax.data.rle import rle_area
from eninst_jax.data.writers.common import WriteInstances
from eninst_jax.records import Category


@contextlib.contextmanager
def coco_writer(folder: Path, classes: Sequence[Category]) -> Iterator[WriteInstances]:
    # Ids count from 1, since COCO's scoring takes 0 for "unmatched".
    image_ids, annotation_ids = itertools.count(1), itertools.count(1)
    categories = [{"id": category.id, "name": category.name, "supercategory": ""} for category in classes]
    with (
        (folder / "instances.json").open("w", encoding="ascii") as file,
        tempfile.TemporaryFile("w+", encoding="ascii", dir=folder) as annotations,
    ):

        def write(photo: PhotoFile, found: Instances) -> None:
            image_id, (height, width) = next(image_ids), map(int, found.size)
            place = {"file_name": photo.name, "path": str(photo.path.absolute())}
            _append(file, {"id": image_id, **place, "width": width, "height": height})
            for index in range(len(found)):
                _append(annotations, {"id": next(annotation_ids), "image_id": image_id, **_annotation(found, index)})

        file.write('{"info": {"description": "eninst predictions"}, "licenses": [],\n')
        file.write(f'"categories": {json.dumps(categories)},\n"images": [')
        yield write
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
        file.write("\n]}\n")


def _append(file: IO[str], record: dict[str, Any]) -> None:
    file.write(("\n" if record["id"] == 1 else ",\n") + json.dumps(record, allow_nan=False))


def _annotation(found: Instances, index: int) -> dict[str, Any]:
    left, top, right, bottom = (round(side, 2) for side in found.boxes[index].tolist())
    return {
        "category_id": found.classes[found.labels[index]].id,
        "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
        "area": rle_area(found.rles[index]),
        "iscrowd": 0,
        "score": float(f"{found.scores[index]:.6g}"),
        "segmentation": found.rles[index],
    }
