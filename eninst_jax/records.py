"""Small host-side records that the data layer and the models share. Importing them does not import JAX."""

import dataclasses
from typing import Any, TypeAlias

# A pytree of arrays, usually nested dicts.
Tree: TypeAlias = Any
# (height, width) in pixels or cells.
Size: TypeAlias = tuple[int, int]

# In a label map, 0 is background, class `i` is `i + 1`, and this value is left out of losses and scores.
IGNORE_LABEL = 255


@dataclasses.dataclass(frozen=True)
class Category:
    """A class under the user's own id and name. A *label* is a position in a tuple of these."""

    id: int | str
    name: str


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a photo goes on a network's input: resized to `content`, at the top left of a zero-padded `canvas`."""

    content: Size
    canvas: Size
