"""Hands a data source to worker processes without giving each its own copy of the data set.

Examples and large arrays go into one temporary file, which has no name and so outlives no process. Every worker maps
it, and unpickles an example only while it reads that example.
"""

import io
import itertools
import mmap
import pickle
import tempfile
from collections.abc import Sequence
from multiprocessing import reduction
from typing import IO, Any

import cloudpickle
import numpy as np

from eninst_jax.data.dataset import Example

_LARGE_BYTES = 1 << 20
# Shorter tuples may be pickle's own lists of arguments, which must stay tuples.
_MANY = 16


class PackedSource:
    """Reads as `source` does. Unpickled in another process, it is that source with its bulk left in the file."""

    def __init__(self, source: Any) -> None:
        self.source, self.file = source, tempfile.TemporaryFile()  # noqa: SIM115
        self.file.write(b"\0")  # An empty file cannot be mapped.
        self.outline = io.BytesIO()
        _Packer(self.outline, self.file).dump(source)
        self.file.flush()

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Any:
        return self.source[index]

    def __reduce__(self) -> tuple:
        return _unpack, (self.outline.getvalue(), reduction.DupFd(self.file.fileno()))

    def close(self) -> None:
        self.file.close()


class _Packer(cloudpickle.Pickler):
    def __init__(self, outline: IO[bytes], bulk: IO[bytes]) -> None:
        super().__init__(outline)
        self.bulk = bulk
        # By id. Holding each value keeps its id from being used again.
        self.packed: dict[int, tuple[object, tuple]] = {}

    def persistent_id(self, value: object) -> tuple | None:
        if id(value) not in self.packed and (place := self._pack(value)):
            self.packed[id(value)] = value, place
        return self.packed[id(value)][1] if id(value) in self.packed else None

    def _pack(self, value: object) -> tuple | None:
        if isinstance(value, np.ndarray) and value.nbytes >= _LARGE_BYTES and not value.dtype.hasobject:
            self.bulk.write(bytes(-self.bulk.tell() % value.dtype.alignment))
            start = self.bulk.tell()
            self.bulk.write(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            return _mapped_array, start, value.shape, value.dtype
        if isinstance(value, (list, tuple)) and len(value) >= _MANY and all(isinstance(x, Example) for x in value):
            sizes = (self.bulk.write(cloudpickle.dumps(example)) for example in value)
            return _MappedExamples, list(itertools.accumulate(sizes, initial=self.bulk.tell()))
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, outline: IO[bytes], bulk: mmap.mmap) -> None:
        super().__init__(outline)
        self.bulk = bulk

    def persistent_load(self, place: tuple) -> Any:
        build, *arguments = place
        return build(self.bulk, *arguments)


def _unpack(outline: bytes, descriptor: Any) -> Any:
    return _Unpacker(io.BytesIO(outline), mmap.mmap(descriptor.detach(), 0, access=mmap.ACCESS_READ)).load()


def _mapped_array(bulk: mmap.mmap, start: int, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.ndarray(shape, dtype, bulk, start)


class _MappedExamples(Sequence):
    def __init__(self, bulk: mmap.mmap, bounds: list[int]) -> None:
        self.bulk, self.starts, self.ends = bulk, bounds[:-1], bounds[1:]

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: Any) -> Example:  # type: ignore[override]
        return pickle.loads(self.bulk[self.starts[index] : self.ends[index]])
