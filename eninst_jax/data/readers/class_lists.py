"""The small files in which tools list their class names."""

from collections.abc import Sequence
from pathlib import Path

from eninst_jax.data.files import read_text

CLASS_LISTS = ("classes.txt", "labels.txt", "class_names.txt", "obj.names")
IGNORE, BACKGROUND = "__ignore__", "_background_"


def find_class_list(folders: Sequence[Path], names: Sequence[str] = CLASS_LISTS) -> Path | None:
    return next((path for folder in folders for name in names if (path := folder / name).is_file()), None)


def read_class_list(path: Path) -> list[str]:
    """One name a line."""
    return [name for name in map(str.strip, read_text(path).splitlines()) if name and name != IGNORE]
