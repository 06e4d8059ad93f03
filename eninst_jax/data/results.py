"""What a model found in one photo, in NumPy and at the photo's own size."""

import dataclasses

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from eninst_jax.data.rle import Rle, rle_to_mask
from eninst_jax.records import Category, Size


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Instances:
    """Objects with xyxy boxes in pixels. `labels` are positions in `classes`; masks are kept as COCO RLE."""

    size: Size
    boxes: Float[np.ndarray, "n 4"]
    scores: Float[np.ndarray, " n"]
    labels: Int[np.ndarray, " n"]
    rles: tuple[Rle, ...] = dataclasses.field(repr=False)
    classes: tuple[Category, ...]

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        """Each object's class name."""
        return [self.classes[label].name for label in self.labels]

    @property
    def masks(self) -> Bool[np.ndarray, "n h w"]:
        """Every mask at full size, decoded on each use. For many objects in a large photo, go through `mask`."""
        masks = np.empty((len(self), *self.size), bool)
        for index in range(len(self)):
            masks[index] = self.mask(index)
        return masks

    def mask(self, index: int) -> Bool[np.ndarray, "h w"]:
        return rle_to_mask(self.rles[index])


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LabelMap:
    """A class for each pixel: 0 is background, and `i + 1` is `classes[i]`."""

    labels: UInt8[np.ndarray, "h w"]
    classes: tuple[Category, ...]

    @property
    def size(self) -> Size:
        return self.labels.shape[0], self.labels.shape[1]
