"""Telling photos from masks in a folder, and matching them by name."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from eninst_jax.data.files import files_under, loose
from eninst_jax.data.images import IMAGE_SUFFIXES
from eninst_jax.errors import UserError

_MASK_WORDS = r"(?:masks?|labels?|annotations?|segmentations?|segmentationclass|segs?|gts?|ground[-_ ]?truths?)"
_PHOTO_WORDS = r"(?:images?|imgs?|jpegimages|photos?|pictures?)"
# As in "masks" and "train_images".
_ROLE = re.compile(rf"(?:^|[-_ .])(?:(?P<mask>{_MASK_WORDS})|{_PHOTO_WORDS})$")


def _without_roles(parts: Sequence[str]) -> tuple[str, ...]:
    return tuple(filter(None, (_ROLE.sub("", loose(part)) for part in parts)))


def _is_mask(parts: Sequence[str]) -> bool | None:
    """By the last name that tells."""
    role = next(filter(None, (_ROLE.search(loose(part)) for part in reversed(parts))), None)
    return role and bool(role["mask"])


def _masks_among(files: Sequence[PurePath]) -> list[PurePath]:
    """Those in a folder of masks; else those named like x_mask.png; else each x.png beside an x.jpg."""
    others = {loose(str(file.with_suffix(""))) for file in files if file.suffix.lower() != ".png"}
    return (
        [file for file in files if _is_mask(file.parent.parts)]
        or [file for file in files if _is_mask([file.stem])]
        or [file for file in files if file.suffix.lower() == ".png" and loose(str(file.with_suffix(""))) in others]
    )


def find_pairs(root: Path, images: Path | None) -> tuple[dict[Path, Path], list[Path]]:
    """Each mask's photo, and the photos that have no mask."""
    files = [file.relative_to(root) for file in files_under(root, IMAGE_SUFFIXES)]
    masks = _masks_among(files) or (files if images else [])
    mask_paths = {(root / mask).resolve() for mask in masks}
    folder = images or root
    photos = [
        file.relative_to(folder) for file in files_under(folder, IMAGE_SUFFIXES) if file.resolve() not in mask_paths
    ]
    by_key: dict[tuple[str, ...], PurePath] = {}
    for photo in photos:
        # A mask may keep its photo's suffix, as in x.jpg.png or x_jpg.png.
        for stem in (photo.stem, photo.name, f"{photo.stem}_{photo.suffix[1:]}", _ROLE.sub("", loose(photo.stem))):
            by_key.setdefault((*_without_roles(photo.parent.parts), loose(stem)), photo)
    by_key |= {(*_without_roles(photo.parent.parts), loose(photo.stem)): photo for photo in reversed(photos)}
    pairs: dict[Path, Path] = {}
    for mask in masks:
        keys = [
            (*_without_roles(mask.parent.parts), stem) for stem in (loose(mask.stem), _ROLE.sub("", loose(mask.stem)))
        ]
        if not (found := next(filter(None, map(by_key.get, keys)), None)):
            raise UserError(f"{root / mask}: this mask has no image of the same name. Restore it, or use --images.")
        if (first := pairs.setdefault(folder / found, root / mask)) != root / mask:
            raise UserError(f"{folder / found}: both {first} and {root / mask} are its mask. Keep one.")
    return {mask: photo for photo, mask in pairs.items()}, [folder / p for p in photos if folder / p not in pairs]
