"""Choosing one split where DATA holds several, so that training never takes in the test photos."""

import re
from collections.abc import Mapping
from typing import TypeVar

from eninst_jax.errors import UserError

T = TypeVar("T")
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= dict.fromkeys(("val", "valid", "validation", "eval", "evaluation", "dev", "holdout"), "val")
_PREFERENCES = {"train": ("train", "val", "test"), "val": ("val", "test", "train"), "test": ("test", "val", "train")}


def check_split(split: str) -> None:
    if split not in _PREFERENCES:
        raise UserError(f"there is no split {split!r}. Choose train, val or test.")


def split_named_in(place: str) -> str | None:
    words = reversed(re.findall(r"[a-z]+", place.lower()))
    return next((_SPLITS[word] for word in words if word in _SPLITS), None)


def choose_split(places: Mapping[T, str], wanted: str) -> tuple[list[T], list[str]]:
    """The items whose place names the `wanted` split, or else the nearest one, and a note for the user.

    All of them, unless the places name two or more splits.
    """
    splits = {item: split_named_in(place) for item, place in places.items()}
    present = [split for split in _PREFERENCES[wanted] if split in splits.values()]
    if len(present) < 2:
        return list(places), []
    note = f"read the {present[0]} split, not {' or '.join(present[1:])}; for another, name its file or folder"
    return [item for item, split in splits.items() if split == present[0]], [note]
