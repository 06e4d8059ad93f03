"""From the image names in label files, often written on another machine, to the files here."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from eninst_jax.data.files import files_under, loose, on_disk, some
from eninst_jax.data.images import IMAGE_SUFFIXES
from eninst_jax.errors import UserError

_PROBES = 12


def with_slashes(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def paths_in(folder: Path, names: Sequence[str]) -> list[Path]:
    """Each name under `folder`, less any leading folders that don't exist there. No image is touched."""

    @functools.cache
    def parent_here(parent: str) -> Path:
        parts = parent.split("/")
        tails = [folder.joinpath(*parts[start:]) for start in range(len(parts))]
        if parent.startswith("/"):
            tails.insert(len(tails) if re.fullmatch("/+", parent) else 0, Path(parent))
        return next((tail for tail in map(on_disk, tails) if _is_folder(tail)), folder)

    return [parent_here(parent) / name for parent, name in (posixpath.split(with_slashes(name)) for name in names)]


def _is_folder(path: Path) -> bool:
    try:
        return path.is_dir()
    except OSError:
        return False


def best_folder(tiers: Sequence[Sequence[Path]], names: Sequence[str], source: Path) -> Path:
    """The folder that holds most of a sample of `names`. Earlier tiers win a tie; within a tier it is an error."""
    sample = names[:: max(len(names) // _PROBES, 1)]
    best: list[Path] = []
    most = 0
    for tier in tiers:
        found = {folder: _count_present(folder, sample) for folder in tier}
        if max(found.values(), default=0) > most:
            most = max(found.values())
            best = [folder for folder in tier if found[folder] == most]
        if most == len(sample):
            break
    if len({paths_in(folder, sample)[0].resolve() for folder in best}) > 1:
        raise UserError(f"{source}: its images could be those in {some(best)}. Choose one with --images.")
    return best[0] if best else tiers[0][0]


def _count_present(folder: Path, names: Sequence[str]) -> int:
    return sum(_is_folder(path.parent) and on_disk(path).is_file() for path in paths_in(folder, names))


class ImagesByStem:
    """The images under a folder, for label files that share an image's name but not its suffix."""

    def __init__(self, folder: Path) -> None:
        self._paths: dict[str, list[Path]] = defaultdict(list)
        for path in files_under(folder, IMAGE_SUFFIXES):
            self._paths[loose(path.relative_to(folder).with_suffix("").as_posix())].append(path)

    def find(self, stem: str) -> Path | None:
        """`stem` is relative to the folder. Where several suffixes exist, JPEG comes first."""
        paths = self._paths.get(loose(stem), [])
        exact = [path for path in paths if path.stem == posixpath.basename(stem)]
        return min(exact or paths, key=lambda path: IMAGE_SUFFIXES.index(path.suffix.lower()), default=None)
