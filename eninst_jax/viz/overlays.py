"""Results drawn over their photo. Tiny or crowded photos are enlarged, and huge ones reduced."""

import math
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int, UInt8
from PIL import Image, ImageDraw

from eninst_jax.data.palette import color_of
from eninst_jax.data.photos import PhotoFile
from eninst_jax.data.results import Instances, LabelMap
from eninst_jax.data.rle import rle_box, rle_sample
from eninst_jax.data.writers.common import result_path
from eninst_jax.records import Size
from eninst_jax.viz.lettering import lettering
from eninst_jax.viz.tags import Tags

_FEWEST_PIXELS, _MOST_PIXELS, _LONGEST_SIDE = 300 * 300, 2048 * 2048, 16_384
_SMALLEST_FONT, _PIXELS_PER_TAG = 12, 5000
_OPACITY = 100


def draw_overlay(image: UInt8[np.ndarray, "h w 3"], found: Instances | LabelMap) -> UInt8[np.ndarray, "y x 3"]:
    return np.asarray(_overlay(image, found))


def save_overlay(
    folder: Path, photo: PhotoFile, image: UInt8[np.ndarray, "h w 3"], found: Instances | LabelMap
) -> None:
    _overlay(image, found).save(result_path(folder / "overlays", photo, ".jpg"), quality=90, subsampling=0)


def _overlay(image: UInt8[np.ndarray, "h w 3"], found: Instances | LabelMap) -> Image.Image:
    if image.shape[:2] != tuple(found.size):
        raise ValueError(f"results at {found.size} for an image of {image.shape[:2]}")
    height, width = _viewing_size(found.size, len(found) if isinstance(found, Instances) else 0)
    picture = Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1.5)
    if isinstance(found, Instances):
        _draw_instances(picture, found)
    else:
        _draw_label_map(picture, found)
    return picture


def _viewing_size(size: Size, tags: int) -> Size:
    pixels, wanted = size[0] * size[1], max(_FEWEST_PIXELS, tags * _PIXELS_PER_TAG)
    scale = min(math.ceil((wanted / pixels) ** 0.5), (_MOST_PIXELS / pixels) ** 0.5, _LONGEST_SIDE / max(size))
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def _font_size(picture: Image.Image, tags: int) -> int:
    """In step with the picture, and smaller when many tags must fit."""
    return max(_SMALLEST_FONT, round((picture.width * picture.height) ** 0.5 / max(42, 5 * tags**0.5)))


def _samples(picture: Image.Image, size: Size) -> list[Int[np.ndarray, " _"]]:
    """The photo's row under each of the picture's rows, and the same for columns."""
    return [
        (2 * np.arange(shown) + 1) * side // (2 * shown) for shown, side in zip(picture.size[::-1], size, strict=True)
    ]


def _draw_instances(picture: Image.Image, found: Instances) -> None:
    """Each class has a colour. With one class, each object has."""
    rows, columns = _samples(picture, found.size)
    font_size, best_first = _font_size(picture, len(found)), np.argsort(-found.scores, kind="stable").tolist()
    colors = [
        color_of(index if len(found.classes) == 1 else label) for index, label in enumerate(found.labels.tolist())
    ]
    boxes = np.rint(found.boxes * np.tile(np.divide(picture.size, found.size[::-1]), 2)).astype(int).tolist()
    for index in reversed(best_first):
        left, top, right, bottom = rle_box(found.rles[index])
        (y0, y1), (x0, x1) = np.searchsorted(rows, [top, bottom]), np.searchsorted(columns, [left, right])
        mask = rle_sample(found.rles[index], rows[y0:y1], columns[x0:x1])
        _tint(picture, mask, (int(x0), int(y0)), colors[index], font_size)
        left, top, right, bottom = boxes[index]
        frame = (left, top, max(right - 1, left), max(bottom - 1, top))
        ImageDraw.Draw(picture).rectangle(frame, outline=colors[index], width=max(font_size // 16, 1))
    tags = Tags(picture)
    for index in best_first:
        ink = lettering(found.classes[found.labels[index]], f" {found.scores[index]:.2f}", font_size)
        left, top, right, bottom = boxes[index]
        # A tag goes inside only a box that it would not hide.
        inside = [top, bottom - ink.height] if bottom - top > 3 * ink.height else []
        corners = [(x, y) for y in (top - ink.height, *inside, bottom) for x in (left, right - ink.width)]
        tags.place(ink, colors[index], corners)


def _draw_label_map(picture: Image.Image, found: LabelMap) -> None:
    labels = found.labels[np.ix_(*_samples(picture, found.size))]
    present = np.flatnonzero(Image.fromarray(labels).histogram()[1 : len(found.classes) + 1]).tolist()
    font_size, middles = _font_size(picture, len(present)), []
    for label in present:
        mask = labels == label + 1
        _tint(picture, mask, (0, 0), color_of(label), font_size)
        row = int(mask.sum(1).argmax())
        inside = np.flatnonzero(mask[row])
        middles.append((int(inside[len(inside) // 2]), row))
    tags = Tags(picture)
    for label, (x, y) in zip(present, middles, strict=True):
        ink = lettering(found.classes[label], "", font_size)
        corners = [(x - ink.width // 2, y + step * ink.height - ink.height // 2) for step in (0, -1, 1, -2, 2)]
        tags.place(ink, color_of(label), corners)


def _tint(
    picture: Image.Image,
    mask: Bool[np.ndarray, "h w"],
    corner: tuple[int, int],
    color: tuple[int, int, int],
    font_size: int,
) -> None:
    """Colours the mask faintly, and its rim fully."""
    rim = max(font_size // 9, 1)
    padded = np.pad(mask, rim)
    inner = padded[2 * rim :, rim:-rim] & padded[: -2 * rim, rim:-rim]
    inner &= padded[rim:-rim, 2 * rim :] & padded[rim:-rim, : -2 * rim]
    opacity = mask * (255 - inner * np.uint8(255 - _OPACITY))
    picture.paste(color, corner, Image.fromarray(opacity))
