"""Chooses the reader for what a user names as DATA."""

import os
from pathlib import Path

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.readers.coco import read_coco
from eninst_jax.data.readers.voc import read_voc_split
from eninst_jax.data.shapes import read_shapes


def read_dataset(path: str | os.PathLike[str], *, images: str | os.PathLike[str] | None = None) -> Dataset:
    if str(path).startswith("shapes:"):
        return read_shapes(str(path))
    reader = read_coco if Path(path).suffix == ".json" else read_voc_split
    return reader(Path(path), None if images is None else Path(images))
