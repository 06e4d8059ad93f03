"""A photo with its label map: placing the two on a network's input, and their random views for training."""

import dataclasses
from typing import Literal

import numpy as np
from jaxtyping import Bool, Int, UInt8
from PIL import Image, ImageFilter

from eninst_jax.data.dataset import Example
from eninst_jax.data.images import resize_image
from eninst_jax.records import IGNORE_LABEL, Placement, Size

# ImageNet's mean, which normalizes to zero.
_MEAN_COLOR = (124, 116, 104)
_BINOMIAL_BLUR = ImageFilter.Kernel((5, 5), np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).ravel().tolist())
# A zoom narrower than this many of the photo's pixels shows blur, not an object.
_NARROWEST_ZOOM = 112

Pair = tuple[UInt8[np.ndarray, "h w 3"], UInt8[np.ndarray, "h w"]]


def resize_labels(labels: UInt8[np.ndarray, "h w"], size: Size) -> UInt8[np.ndarray, "y x"]:
    return np.asarray(Image.fromarray(labels).resize((size[1], size[0]), Image.Resampling.NEAREST))


def place_labels(labels: UInt8[np.ndarray, "h w"], placement: Placement) -> UInt8[np.ndarray, "y x"]:
    """The counterpart of `place_image`. The padding is ignored."""
    canvas = np.full(placement.canvas, IGNORE_LABEL, np.uint8)
    canvas[: placement.content[0], : placement.content[1]] = resize_labels(labels, placement.content)
    return canvas


def target_mask(labels: UInt8[np.ndarray, "h w"], label: int) -> UInt8[np.ndarray, "h w"]:
    """1 on one class of a label map and 0 elsewhere, keeping its ignored pixels."""
    return np.where(labels == IGNORE_LABEL, labels, labels == label + 1)


def true_objectness(labels: UInt8[np.ndarray, "h w"]) -> Bool[np.ndarray, "h w"]:
    return (labels > 0) & (labels != IGNORE_LABEL)


def place_target(labels: UInt8[np.ndarray, "h w"], label: int, placement: Placement) -> UInt8[np.ndarray, "y x"]:
    """A support's mask on the canvas. A target so small that shrinking would lose it keeps the pixels it falls in."""
    mask = target_mask(place_labels(labels, placement), label)
    if not (mask == 1).any():
        rows, columns = (np.argwhere(labels == label + 1) * placement.content // labels.shape).T
        mask[rows, columns] = 1
    return mask


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation:
    """Makes a square view that shows one class. The defaults are PFENet's on PASCAL-5i."""

    # 0 is the model's own input size.
    size: int = 0
    # "crop" scales, turns, blurs and crops; "stretch" takes the whole photo; "zoom" frames one object.
    kind: Literal["crop", "stretch", "zoom"] = "crop"
    # For "crop", the range of the scale. For "zoom", that of the share of the frame which the object spans.
    scales: tuple[float, float] = (0.9, 1.1)
    mirror: bool = True

    def view(self, example: Example, label: int, rng: np.random.Generator) -> Pair:
        image, labels, size = example.read_image(), example.read_label_map(), (self.size, self.size)
        if self.kind == "crop":
            image, labels = _distorted(image, labels, rng.uniform(*self.scales), rng)
            image, labels = _cropped(image, labels, label, self.size, rng)
        elif self.kind == "zoom":
            left, top, right, bottom = _frame_around(example, label, rng.uniform(*self.scales), rng)
            image, labels = image[top:bottom, left:right], labels[top:bottom, left:right]
        image, labels = resize_image(image, size), resize_labels(labels, size)
        return (image[:, ::-1], labels[:, ::-1]) if self.mirror and rng.random() < 0.5 else (image, labels)


def _distorted(image: np.ndarray, labels: np.ndarray, scale: float, rng: np.random.Generator) -> Pair:
    size = (max(round(labels.shape[0] * scale), 1), max(round(labels.shape[1] * scale), 1))
    photo, picture = Image.fromarray(resize_image(image, size)), Image.fromarray(resize_labels(labels, size))
    if rng.random() < 0.5:
        angle = rng.uniform(-10, 10)
        photo = photo.rotate(angle, Image.Resampling.BILINEAR, fillcolor=_MEAN_COLOR)
        picture = picture.rotate(angle, Image.Resampling.NEAREST, fillcolor=IGNORE_LABEL)
    return np.asarray(photo.filter(_BINOMIAL_BLUR) if rng.random() < 0.5 else photo), np.asarray(picture)


def _cropped(image: np.ndarray, labels: np.ndarray, label: int, side: int, rng: np.random.Generator) -> Pair:
    """Pads evenly up to `side`, then tries for a crop that keeps 85% of the class."""
    pads = [(lack // 2, lack - lack // 2) for lack in np.maximum(side - np.array(labels.shape), 0)]
    image = np.stack([np.pad(image[..., c], pads, constant_values=fill) for c, fill in enumerate(_MEAN_COLOR)], -1)
    labels = np.pad(labels, pads, constant_values=IGNORE_LABEL)
    target = labels == label + 1
    for _ in range(32):
        top, left = rng.integers(np.array(labels.shape) - side + 1)
        window = np.s_[top : top + side, left : left + side]
        if np.count_nonzero(target[window]) >= 0.85 * np.count_nonzero(target):
            break
    return image[window], labels[window]


def _frame_around(example: Example, label: int, share: float, rng: np.random.Generator) -> Int[np.ndarray, "4"]:
    """An xyxy frame inside the photo, of a random shape, that holds one object of the class whole."""
    photo, boxes = np.array(example.size[::-1]), example.boxes[(example.labels == label) & ~example.ignored]
    if not len(boxes):
        return np.array([0, 0, *photo])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1, dtype=float)
    start, end = boxes[rng.choice(len(boxes), p=areas / areas.sum())].reshape(2, 2)
    extent = max((end - start).max() / share, _NARROWEST_ZOOM) * 2 ** rng.uniform(-0.25, 0.25, 2)
    extent = np.minimum(np.maximum(extent, end - start), photo)
    lowest, highest = np.maximum(end - extent, 0), np.minimum(start, photo - extent)
    corner = (lowest + rng.random(2) * (highest - lowest)).clip(min=0)
    return np.concatenate([corner, np.ceil(corner + extent)]).astype(int)
