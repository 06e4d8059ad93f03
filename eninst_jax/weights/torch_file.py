"""Reads the tensors in a file from `torch.save`, without PyTorch and without running anything that the file names."""

import collections
import functools
import math
import pickle
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from eninst_jax.errors import UserError

MAX_BYTES = 4 * 2**30
# PyTorch wrote this format until 1.6, and so for the first published CondInst models.
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES: dict[str, Any] = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool,
}


class _Storage(NamedTuple):
    kind: str
    key: str

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(_DTYPES[self.kind])


class _Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Inert:
    """Stands for any other class or function, such as a scheduler's, and swallows whatever it is given."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = append = extend = __init__


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        # A pickle may set attributes on what it gets, so each function and class here is a new one.
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda *arguments: _Tensor(*arguments[:4])
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch", _ if name in _DTYPES:
                return name
        return type("Inert", (_Inert,), {})

    def persistent_load(self, pid: Any) -> _Storage:
        return self.storages.setdefault(pid[2], _Storage(*pid[1:3]))


def read_state_dict(path: Path) -> dict[str, np.ndarray]:
    """The file's dict of tensors, whether bare or under "model" or "state_dict"."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"PK"
            file.seek(0)
            return _read_zip(file, path) if zipped else _read_legacy(file, path)
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"{path}: cannot read this file ({error.strerror}). Name a checkpoint from PyTorch.") from error
    except Exception as error:  # Unpickling damaged data can raise anything.
        raise UserError(f"{path}: not a whole file from torch.save. Copy or download it again.") from error


def _read_zip(file: IO[bytes], path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        _check_size(sum(entry.file_size for entry in archive.infolist()), path)
        root = archive.namelist()[0].split("/")[0]
        with archive.open(f"{root}/data.pkl") as pickled:
            saved = _Unpickler(pickled).load()
        return _arrays(saved, functools.cache(lambda key: archive.read(f"{root}/data/{key}")), path)


def _read_legacy(file: IO[bytes], path: Path) -> dict[str, np.ndarray]:
    """Five pickles (magic, version, platform, content, order of storages), then each storage's length and bytes."""
    _check_size(path.stat().st_size, path)
    if _Unpickler(file).load() != _LEGACY_MAGIC:
        raise pickle.UnpicklingError
    for _ in range(2):
        _Unpickler(file).load()
    content = _Unpickler(file)
    saved, buffers = content.load(), {}
    for key in _Unpickler(file).load():
        size = int.from_bytes(file.read(8), "little") * content.storages[key].dtype.itemsize
        buffers[key] = file.read(min(size, MAX_BYTES))
        if len(buffers[key]) != size:
            raise EOFError
    return _arrays(saved, buffers.__getitem__, path)


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path}: it holds over {MAX_BYTES >> 30} GB. Save the model's state_dict() by itself.")


def _arrays(saved: Any, read: Callable[[str], bytes], path: Path) -> dict[str, np.ndarray]:
    if isinstance(saved, dict):
        saved = saved.get("model", saved.get("state_dict", saved))
    if not (isinstance(saved, dict) and saved and all(isinstance(tensor, _Tensor) for tensor in saved.values())):
        raise UserError(f'{path}: it holds no dict of tensors, bare or under "model". Save the model\'s state_dict().')

    def array(tensor: _Tensor) -> np.ndarray:
        dtype, buffer = tensor.storage.dtype, read(tensor.storage.key)
        if math.prod(tensor.shape) * dtype.itemsize > len(buffer):
            raise EOFError
        # NumPy checks that the view stays inside the buffer.
        strides = tuple(stride * dtype.itemsize for stride in tensor.strides)
        return np.ndarray(tensor.shape, dtype, buffer, tensor.offset * dtype.itemsize, strides)

    return {str(name): array(tensor) for name, tensor in saved.items()}
