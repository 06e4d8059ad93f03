"""From the image names in label files, often written on another machine, to the files here."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from eninst_jax.data.files import above, is_folder, is_hidden, loose, normalized, on_disk, some
from eninst_jax.data.images import IMAGE_SUFFIXES
from eninst_jax.errors import UserError

IMAGE_FOLDERS = ("JPEGImages", "images", "Images", "imgs", "img", "data")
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
        return next((tail for tail in map(on_disk, tails) if is_folder(tail)), folder)

    return [parent_here(parent) / name for parent, name in (posixpath.split(with_slashes(name)) for name in names)]


def best_folder(tiers: Sequence[Sequence[Path]], names: Sequence[str], source: Path) -> Path:
    """The folder that holds most of a sample of `names`, from the first tier with half of it. A tie is an error."""
    sample = names[:: max(len(names) // _PROBES, 1)]
    best: list[Path] = []
    most = 0
    for tier in tiers:
        found = {folder: _count_present(folder, sample) for folder in tier}
        if max(found.values(), default=0) > most:
            most = max(found.values())
            best = [folder for folder in tier if found[folder] == most]
        # A few missing photos are no reason to take another split's, whose names may be the same.
        if 2 * most >= len(sample):
            break
    if len({paths_in(folder, sample)[0].resolve() for folder in best}) > 1:
        raise UserError(f"{source}: its images could be those in {some(best)}. Choose one with --images.")
    return best[0] if best else tiers[0][0]


def _count_present(folder: Path, names: Sequence[str]) -> int:
    return sum(is_folder(path.parent) and on_disk(path).is_file() for path in paths_in(folder, names))


class PhotoFinder:
    """The photos of label files that lie under `root`, one file to a photo."""

    def __init__(self, root: Path, images: Path | None = None) -> None:
        self._root, self._images = root, images
        self._listings: dict[Path, dict[str, list[Path]]] = {}
        self._found: set[Path] = set()
        self._mirrors = functools.cache(_mirrors)

    def with_stem(self, folder: Path, stem: str, preferred_suffix: str = "") -> Path | None:
        """Where several suffixes exist and none is preferred, JPEG comes first."""
        if folder not in self._listings:
            listing = self._listings[folder] = defaultdict(list)
            for path in folder.iterdir() if is_folder(folder) else ():
                if path.suffix.lower() in IMAGE_SUFFIXES and not is_hidden(path.name):
                    listing[loose(path.stem)].append(path)
        order = [preferred_suffix.lower(), *IMAGE_SUFFIXES]
        paths = self._listings[folder].get(loose(stem), [])
        return min(paths, key=lambda path: (path.stem != stem, order.index(path.suffix.lower())), default=None)

    def find(self, labels: Path, recorded: str) -> tuple[str, Path]:
        """A name for the photo, and where it is or should be.

        The label file's own stem comes before the name recorded in it, which goes stale when files are renamed.
        """
        inner, written = labels.parent.relative_to(self._root), PurePosixPath(with_slashes(recorded))
        start = self._images or labels.parent
        pointed = paths_in(start, [str(written)])[0].parent
        folders = [start / inner, pointed, start] if self._images else [pointed, start, *self._mirrors(start)]
        stems = (labels.stem, written.stem)
        choices = (self.with_stem(folder, stem, written.suffix) for stem in stems for folder in folders)
        path = next(filter(None, choices), pointed / (written.name or f"{labels.stem}.jpg"))
        self._found.add(path)
        return (inner / path.name).as_posix(), path

    def notes(self) -> list[str]:
        folders = {path.parent for path in self._found}
        listed = {path for folder in folders for paths in self._listings.get(folder, {}).values() for path in paths}
        return [f"left out images without a label file: {count}"] if (count := len(listed - self._found)) else []


def _mirrors(folder: Path) -> list[Path]:
    """For a/labels/b: a/labels/b/images, a/labels/images, a/images/b and so on up, and last a/labels."""
    top, below = folder, Path()
    mirrors = [folder / name for name in IMAGE_FOLDERS]
    for _ in range(3):
        mirrors += [above(top) / name / below for name in IMAGE_FOLDERS]
        top, below = above(top), normalized(top).name / below
    return [*mirrors, above(folder)]
