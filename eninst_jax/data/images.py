"""Photos, from files or arrays, as upright RGB uint8."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image

from eninst_jax.data.limits import MAX_PIXELS
from eninst_jax.errors import UserError
from eninst_jax.records import Placement, Size

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm", ".avif")
# Naming the formats keeps a file from reaching Pillow's rarer decoders, one of which runs Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "AVIF")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def check_size(size: Size, where: object) -> None:
    height, width = size
    if height < 1 or width < 1:
        raise UserError(f"{where}: the image is {width} x {height} pixels. Give it a width and a height of 1 or more.")
    if height * width > MAX_PIXELS:
        raise _too_large(where)


def _too_large(where: object) -> UserError:
    return UserError(f"{where}: the image has over {MAX_PIXELS // 10**6} megapixels. Scale it down or cut it in tiles.")


@contextlib.contextmanager
def open_image(path: str | os.PathLike[str], encoded: bytes | None = None) -> Iterator[Image.Image]:
    """Opens a file, or its `encoded` bytes, without decoding it. Failures inside the block name `path`."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(path if encoded is None else io.BytesIO(encoded), formats=_FORMATS)
        with image:
            check_size((image.height, image.width), path)
            yield image
    except UserError:
        raise
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such image. Restore it, or name the images' folder with --images.") from error
    except Image.DecompressionBombError as error:
        raise _too_large(path) from error
    except Image.UnidentifiedImageError as error:
        raise UserError(f"{path}: not an image that can be read. Save it as JPEG, PNG, WebP or TIFF.") from error
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise UserError(f"{path}: cannot read this image ({error}). Copy it again or remove it.") from error


def _orientation(image: Image.Image) -> int:
    # Asking a PNG without EXIF would decode it. A TIFF has no such entry, and Pillow turns it by itself.
    return image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1


def _upright_size(image: Image.Image) -> Size:
    return image.size if _orientation(image) in (5, 6, 7, 8) else (image.height, image.width)


def image_size(path: str | os.PathLike[str], encoded: bytes | None = None) -> Size:
    """The upright (height, width), from the header alone."""
    with open_image(path, encoded) as image:
        return _upright_size(image)


def needs_turning(image: Image.Image, size: Size | None, where: object) -> bool:
    """Whether labels recorded at `size` are on the upright photo, rather than on its pixels as stored."""
    upright = _upright_size(image)
    if size is None or size == upright:
        return _orientation(image) in _TURNS
    if size == (image.height, image.width):
        return False
    raise UserError(
        f"{where}: the image is {upright[1]} x {upright[0]} pixels but its labels are for {size[1]} x {size[0]}. "
        "Use the image that was labelled, or export the labels again."
    )


def read_image(
    path: str | os.PathLike[str], *, size: Size | None = None, encoded: bytes | None = None
) -> UInt8[np.ndarray, "h w 3"]:
    """Decodes a photo and turns it upright. With `size`, it comes in the frame that was labelled at that size."""
    with open_image(path, encoded) as image:
        return _pixels(image, size, path)


def check_image(path: Path, size: Size) -> None:
    """Raises what `read_image` would, but decodes a JPEG at an eighth of its size."""
    with open_image(path) as image:
        needs_turning(image, size, path)
        image.draft(None, (1, 1))
        image.load()


def _pixels(image: Image.Image, size: Size | None, where: object) -> UInt8[np.ndarray, "h w 3"]:
    if needs_turning(image, size, where):
        image = image.transpose(_TURNS[_orientation(image)])
    return stored_pixels(image, where)


def stored_pixels(image: Image.Image, where: object) -> UInt8[np.ndarray, "h w 3"]:
    if image.mode.startswith("I"):
        return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16), where)
    if image.mode == "F":
        return _from_array(np.asarray(image), where)
    if image.mode == "P":  # Pillow warns when a palette with transparency goes straight to RGB.
        image = image.convert("RGBA")
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _from_array(array: np.ndarray, where: object) -> UInt8[np.ndarray, "h w 3"]:
    if array.ndim == 2:
        array = array[..., None]
    if array.ndim != 3 or not 1 <= array.shape[2] <= 4 or array.dtype.kind not in "buif":
        raise UserError(
            f"{where}: got {array.dtype} of shape {array.shape}. Give one image as numbers, [height, width] or "
            "[height, width, channels] with 1 to 4 channels."
        )
    check_size((array.shape[0], array.shape[1]), where)
    array = array[..., :3] if array.shape[2] >= 3 else array[..., :1]
    if array.dtype == np.uint16:
        array = (array >> 8).astype(np.uint8)
    elif array.dtype != np.uint8:
        low, high = float(array.min()), float(array.max())
        # The slack admits the overshoot that resampling leaves in an image of floats.
        scale = 255 if array.dtype.kind in "bf" and high <= 1.5 else 1
        if not (low * scale >= -32 and high < 288):
            raise UserError(f"{where}: its values run from {low:g} to {high:g}. Scale them to 0..1 or 0..255.")
        array = np.rint(array * np.float32(scale)).clip(0, 255).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(array, (*array.shape[:2], 3)))


def as_image(image: Any) -> UInt8[np.ndarray, "h w 3"]:
    """From a path, a PIL image, or a grey, RGB or RGBA array: uint8, uint16, or other numbers in 0..1 or 0..255."""
    if isinstance(image, str | os.PathLike):
        return read_image(Path(image).expanduser())
    if isinstance(image, Image.Image):
        check_size((image.height, image.width), "image")
        return _pixels(image, None, "image")
    return _from_array(np.asarray(image), "image")


def resize_image(image: UInt8[np.ndarray, "h w 3"], size: Size) -> UInt8[np.ndarray, "y x 3"]:
    """Pillow's bilinear resize, which antialiases when it shrinks."""
    if image.shape[:2] == tuple(size):
        return image
    return np.asarray(Image.fromarray(image).resize((size[1], size[0]), Image.Resampling.BILINEAR))


def place_image(image: UInt8[np.ndarray, "h w 3"], placement: Placement) -> UInt8[np.ndarray, "y x 3"]:
    canvas = np.zeros((*placement.canvas, 3), np.uint8)
    canvas[: placement.content[0], : placement.content[1]] = resize_image(image, placement.content)
    return canvas
