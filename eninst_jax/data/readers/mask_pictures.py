"""A mask picture as numbers, however it was saved."""

from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from eninst_jax.data.images import open_image
from eninst_jax.errors import UserError

# A colour's value is COLORED + 0xRRGGBB, which no grey level or palette index is.
COLORED = 1 << 24
_DARK, _BRIGHT, _WHITE = 48, 208, 255
# A picture whose channels never differ by more is grey. FSS-1000 has stray pixels such as (0, 1, 1).
_GREY_SPREAD = 8
_WHITE_THEN_BLACK = [_WHITE] * 3 + [0] * 3


def color_value(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLORED + (red << 16 | green << 8 | blue)


def read_mask_picture(path: Path) -> tuple[UInt8[np.ndarray, "h w"], list[int]]:
    """Each pixel's position in the list of the picture's values, which starts with 0."""
    with open_image(path) as picture:
        # A palette's indices are its values, except where an optimizer put a black and white picture's white first.
        if picture.mode == "P" and picture.getpalette() != _WHITE_THEN_BLACK:
            return np.asarray(picture), list(range(256))
        values, lossy = _values(picture), picture.format == "JPEG"
    present = np.unique(values)
    if lossy or len(present) > _WHITE or _is_smoothed(values, present):
        return _sharpened(values, path).view(np.uint8), [0, _WHITE]
    if values.dtype == np.uint8:
        return values, list(range(256))
    present = np.union1d(present, [0])
    return np.searchsorted(present, values).astype(np.uint8), present.tolist()


def _values(picture: Image.Image) -> np.ndarray:
    if picture.mode.startswith(("I", "F")):
        levels = np.asarray(picture)
        return np.where(levels == 65535, _WHITE, levels).clip(0, 65535).astype(np.int32)
    if picture.mode in ("1", "L") and not picture.has_transparency_data:
        return np.asarray(picture.convert("L"))
    *channels, alpha = map(np.asarray, picture.convert("RGBA").split())
    # Paint counts where it is at least half as opaque as it gets.
    shown = alpha > alpha.max() // 2
    colors = np.stack(channels) * shown
    brightest, spread = colors.max(0), np.ptp(colors, axis=0)
    if not brightest.any() and not shown.all():
        return shown * np.uint8(_WHITE)
    if spread.max() <= _GREY_SPREAD:
        return brightest
    red, green, blue = colors.astype(np.int32)
    return np.where(spread == 0, red, COLORED + (red << 16 | green << 8 | blue))


def _is_smoothed(values: np.ndarray, present: np.ndarray) -> bool:
    """Smoothing leaves values between dark and bright, most of which fill no patch of 3 x 3 pixels."""
    between = present[(present > _DARK) & (present < present[-1])]
    if present[-1] < _BRIGHT or not len(between):
        return False
    middle = values[1:-1, 1:-1]
    across = (values[:, :-2] == values[:, 1:-1]) & (values[:, 2:] == values[:, 1:-1])
    flat = across[:-2] & across[1:-1] & across[2:] & (values[:-2, 1:-1] == middle) & (values[2:, 1:-1] == middle)
    return bool(np.isin(between, middle[flat]).mean() < 0.5)


def _sharpened(values: np.ndarray, path: Path) -> np.ndarray:
    """Only white on black can be recovered."""
    between = np.count_nonzero((values > _DARK) & (values < _BRIGHT))
    if values.max() > _WHITE or between > np.count_nonzero(values >= _BRIGHT):
        raise UserError(f"{path}: this mask's values are blended. Save it as a PNG, without smoothing or resizing.")
    return values > _WHITE // 2
