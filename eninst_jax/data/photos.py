"""The photos that a user points `predict` at, each under a name that no other result will take."""

import dataclasses
import os
import posixpath
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from eninst_jax.data.files import files_under, loose, normalized
from eninst_jax.data.images import IMAGE_SUFFIXES
from eninst_jax.errors import UserError

# Phones' photos can't be decoded, but each deserves a message rather than being passed over.
_SUFFIXES = (*IMAGE_SUFFIXES, ".heic", ".heif")


@dataclasses.dataclass(frozen=True, slots=True)
class PhotoFile:
    path: Path
    # Relative, with forward slashes.
    name: str
    # What its result files are called, less their suffix.
    stem: str


def find_photos(paths: Iterable[str | os.PathLike[str]]) -> list[PhotoFile]:
    """Files as given, and the images under folders in natural order.

    Names start below the folder that was given. Only if two would clash do all start from their common folder.
    A missing file among others is kept, so that reading it fails for that photo alone.
    """
    given = [Path(path).expanduser() for path in paths]
    found: dict[Path, tuple[Path, str]] = {}
    for path in given:
        if not path.is_dir():
            found.setdefault(normalized(path), (path, path.name))
            continue
        if not (files := files_under(path, _SUFFIXES)):
            raise UserError(f"{path}: no images in this folder. Name one that holds JPEG, PNG, WebP or TIFF files.")
        for file in files:
            found.setdefault(normalized(file), (file, file.relative_to(path).as_posix()))
    if not any(path.exists() for path in given):
        raise UserError(f"{given[0] if given else 'images'}: no such image or folder. Check the path.")
    names = [name for _, name in found.values()]
    if len(set(map(loose, names))) < len(names):
        common = os.path.commonpath([file.parent for file in found])
        names = [file.relative_to(common).as_posix() for file in found]
    files = [file for file, _ in found.values()]
    return [PhotoFile(*fields) for fields in zip(files, names, _distinct_stems(names), strict=True)]


def _distinct_stems(names: list[str]) -> list[str]:
    """a.jpg beside a.png gives a_jpg and a_png. Stems differ even on a disk that ignores case."""
    parts = [posixpath.splitext(name) for name in names]
    uses = Counter(loose(stem) for stem, _ in parts)
    taken, stems = set(uses), []
    for stem, suffix in parts:
        if uses[loose(stem)] > 1:
            stem = f"{stem}_{suffix[1:]}"
            while loose(stem) in taken:
                stem += "_"
            taken.add(loose(stem))
        stems.append(stem)
    return stems
