"""`yolo/`: a YOLO segmentation data set, with copies of the photos."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from eninst_jax.data.limits import MAX_CLASSES
from eninst_jax.data.outlines import joined, outlines
from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.results import Instances
from eninst_jax.data.writers.common import WriteInstances, class_numbers, copy_photo, result_path
from eninst_jax.records import Category


@contextlib.contextmanager
def yolo_writer(folder: Path, classes: Sequence[Category]) -> Iterator[WriteInstances]:
    root, numbers = folder / "yolo", class_numbers(classes, range(MAX_CLASSES))
    # YOLO's class numbers have no gaps.
    names = {number: f"unused_{number}" for number in range(max(numbers) + 1)}
    names |= {number: category.name for number, category in zip(numbers, classes, strict=True)}
    root.mkdir()
    description = {"train": "images", "val": "images", "names": names}
    (root / "data.yaml").write_text(yaml.safe_dump(description, allow_unicode=True, sort_keys=False), encoding="utf-8")

    def write(photo: PhotoFile, found: Instances) -> None:
        copy_photo(root / "images", photo)
        with result_path(root / "labels", photo, ".txt").open("w", encoding="ascii") as file:
            for label, rle in zip(found.labels, found.rles, strict=True):
                if polygons := outlines(rle):
                    shares = (joined(polygons) / found.size[::-1]).ravel().tolist()
                    print(numbers[label], *(f"{share:.6f}" for share in shares), file=file)

    yield write
