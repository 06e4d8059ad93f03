"""Generated pictures of shapes, with masks, for runs that need no download."""

import dataclasses
import re

import numpy as np
from jaxtyping import Bool

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.errors import UserError
from eninst_jax.records import Size

# Whether a point is inside, in units of the shape's radius from its centre.
_SHAPES = {
    "disc": lambda y, x: np.hypot(y, x) <= 1,
    "square": lambda y, x: np.maximum(abs(y), abs(x)) <= 0.9,
    "triangle": lambda y, x: (y <= 1) & (2 * abs(x) <= y + 1),
    "cross": lambda y, x: (np.minimum(abs(y), abs(x)) <= 0.4) & (np.maximum(abs(y), abs(x)) <= 1),
}
_COLORS = np.array([[220, 70, 60], [70, 200, 90], [80, 110, 230], [230, 210, 70]])
_MIN_SIDE, _MAX_PIXELS = 16, 10**9


def shapes_dataset(count: int, size: int | Size, seed: int) -> Dataset:
    """`count` noisy pictures of one to three shapes that don't overlap. Each class has its own range of colours.

    Picture `i` depends on the seed and `i` alone, and its first shape is of class `i % 4`.
    """
    size = (size, size) if isinstance(size, int) else size
    source = f"shapes:{count}:{size[0]}:{seed}"
    if count < 1 or min(size) < _MIN_SIDE or count * size[0] * size[1] > _MAX_PIXELS:
        raise UserError(
            f"{source}: ask for 1 or more pictures of {_MIN_SIDE} pixels or more, under a gigapixel in all."
        )
    examples = [_picture(index, size, np.random.default_rng([seed, index])) for index in range(count)]
    return Dataset.from_examples(examples, list(_SHAPES), source=source)


def read_shapes(name: str) -> Dataset:
    if not (match := re.fullmatch(r"shapes:(\d+):(\d+):(\d+)", name)):
        raise UserError(f"{name}: generated shapes are named shapes:COUNT:SIZE:SEED, such as shapes:64:128:0.")
    return shapes_dataset(*map(int, match.groups()))


def _picture(index: int, size: Size, rng: np.random.Generator) -> Example:
    pixels = rng.uniform(20, 90, 3) + rng.normal(0, 6, (*size, 3))
    rows, columns = np.ogrid[: size[0], : size[1]]
    masks: list[Bool[np.ndarray, "h w"]] = []
    labels = []
    for label in [index % len(_SHAPES), *rng.integers(len(_SHAPES), size=3)]:
        radius = rng.uniform(0.14, 0.26) * min(size)
        y, x = rng.uniform(radius, np.subtract(size, radius))
        mask = list(_SHAPES.values())[label]((rows + 0.5 - y) / radius, (columns + 0.5 - x) / radius)
        if len(masks) < 3 and not any((mask & other).any() for other in masks):
            pixels[mask] = _COLORS[label] + rng.uniform(-25, 25, 3) + rng.normal(0, 6, (mask.sum(), 3))
            masks.append(mask)
            labels.append(label)
    image = pixels.clip(0, 255).astype(np.uint8)
    example = Example.from_arrays(image, masks=masks, labels=labels, name=f"{index:05d}.png")
    return dataclasses.replace(example, id=index + 1)
