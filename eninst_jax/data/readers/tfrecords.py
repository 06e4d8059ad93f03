"""Random access to TFRecord files, the default format of tensorflow-datasets."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eninst_jax.errors import UserError

# A record is its length in 8 bytes, a checksum of 4, its content, and another checksum of 4.
_HEADER, _FOOTER = 12, 4


class TfRecords:
    """A Grain source. Each of `files` is TFDS's instruction to `skip` and then `take` records of a `filename`."""

    def __init__(self, files: Sequence[Any]) -> None:
        self._places: list[tuple[Path, int, int]] = []
        for file in files:
            places = _places_in(Path(file.filename))
            if len(places) != file.examples_in_shard:
                raise UserError(f"{file.filename}: this file is cut short. Prepare or copy the data set again.")
            self._places += places[file.skip :][: file.take if file.take >= 0 else None]

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, index: int) -> bytes:
        path, start, length = self._places[index]
        with path.open("rb") as file:
            file.seek(start)
            return file.read(length)


def _places_in(path: Path) -> list[tuple[Path, int, int]]:
    places, size = [], path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(_HEADER):
            start, length = file.tell(), int.from_bytes(header[:8], "little")
            if start + length + _FOOTER > size:
                break
            places.append((path, start, length))
            file.seek(start + length + _FOOTER)
    return places
