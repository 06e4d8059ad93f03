"""Finding, and reading the text of, the files that a user names."""

import codecs
import functools
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from eninst_jax.errors import UserError

T = TypeVar("T")
# The file that marks a folder as one that a command wrote.
OUTPUT_MARKER = ".eninst"


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"{path}: cannot read this file ({error.strerror}). Check the path.") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not UTF-8 text ({error.reason}). Save it as UTF-8.") from error


def read_json(path: Path, schema: type[T], kind: str) -> T:
    """Decodes and checks a file against `schema`. Numbers that were written as strings are accepted."""
    try:
        return msgspec.json.decode(read_bytes(path).removeprefix(codecs.BOM_UTF8), type=schema, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"{path}: not {kind} ({error}). Correct it or export it again.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path}: broken JSON ({error}). Export it again, as UTF-8.") from error


def loose(name: str) -> str:
    """The same for names that macOS or Windows take for one file: case and the form of accents are left out."""
    return unicodedata.normalize("NFC", name).casefold()


def natural_key(path: str | Path) -> tuple[list[str | int], str]:
    """Sorts 2.jpg before 10.jpg."""
    pieces = re.split(r"(\d+)", loose(str(path)))
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], str(path)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def normalized(path: Path) -> Path:
    """Absolute and without "..". Links are not followed: data sets link their folders to other disks."""
    return Path(os.path.normpath(path.absolute()))


def above(folder: Path) -> Path:
    """The parent, even of "."."""
    return Path(os.path.normpath(folder / ".."))


def is_folder(path: Path) -> bool:
    """False too for a path from another machine that is too long, or closed to this user."""
    return os.path.isdir(path)  # noqa: PTH112


def subfolders(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted((folder / e.name for e in entries if e.is_dir() and not is_hidden(e.name)), key=natural_key)
    except OSError:
        return []


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Visible files at any depth, in natural order. Subfolders that a command wrote are left out."""
    found: list[Path] = []
    seen: set[str] = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in seen or (seen and OUTPUT_MARKER in names):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        paths = (Path(parent, name) for name in names if not is_hidden(name))
        found += [path for path in paths if path.suffix.lower() in suffixes]
    return sorted(found, key=natural_key)


def on_disk(path: Path) -> Path:
    """`path`, or else the one file beside it whose name differs only in case or in the form of its accents."""
    try:
        if path.exists():
            return path
        matches = _listing(path.parent.absolute(), path.parent.stat().st_mtime_ns).get(loose(path.name), [])
    except (OSError, ValueError):
        return path
    return path.with_name(matches[0]) if len(matches) == 1 else path


@functools.lru_cache(maxsize=16)
def _listing(folder: Path, modified: int) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for path in folder.iterdir():
        names.setdefault(loose(path.name), []).append(path.name)
    return names


def some(names: Iterable[object], limit: int = 8) -> str:
    """A list short enough for a one-line message."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:limit]) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")
