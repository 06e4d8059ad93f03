"""CondInst's training input: rescaled and mirrored photos with their objects, padded to fixed shapes."""

import dataclasses
from typing import Any

import numpy as np
from PIL import Image

from eninst_jax.data.dataset import Example
from eninst_jax.data.images import place_image
from eninst_jax.errors import UserError
from eninst_jax.ops.sizes import ALIGNMENT, round_up
from eninst_jax.records import Placement

_MASK_STRIDE = 4
# BoxInst distrusts the colours of a photo's lowest rows.
_DISTRUSTED_ROWS = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Augmentation:
    # Factors on the model's short side: at 800 pixels these are the published 640, 672, ... 800.
    scales: tuple[float, ...] = (0.8, 0.84, 0.88, 0.92, 0.96, 1.0)
    mirror: bool = True

    def __post_init__(self) -> None:
        if not min(self.scales, default=0) > 0:
            raise UserError(f"scales is {self.scales}, but must hold one or more factors above 0.")


def detection_sample(
    example: Example, placement: Placement, *, objects: int, masks: bool, mirror: bool = False
) -> dict[str, Any]:
    """One element of a batch, with rows for `objects` objects. A row that is not `taught` or `ignored` is padding.

    With `masks`, an object that has none is ignored, and without it no mask is read.
    """
    content, count = np.array(placement.content, np.int32), len(example.labels)
    columns = slice(None, None, -1 if mirror else 1)
    boxes = example.boxes * np.tile((content / example.size)[::-1], 2)
    if mirror:
        boxes[:, [0, 2]] = content[1] - boxes[:, [2, 0]]
    taught = ~example.ignored
    if masks:
        taught &= np.array([example.has_mask(index) for index in range(count)], bool)
    rows = {"boxes": boxes.astype(np.float32), "labels": example.labels, "taught": taught, "ignored": ~taught}
    if masks:
        rows["centers"] = (rows["boxes"][:, :2] + rows["boxes"][:, 2:]) / 2
        rows["masks"] = np.zeros((count, *np.floor_divide(placement.canvas, _MASK_STRIDE)), bool)
        for index in np.flatnonzero(taught).tolist():
            # As uint8: Pillow's booleans come back as bytes of 255, which XLA does not read as 1.
            original = Image.fromarray(example.read_mask(index).view(np.uint8))
            mask = np.asarray(original.resize(placement.content[::-1], Image.Resampling.NEAREST))[:, columns]
            sampled = mask[_MASK_STRIDE // 2 :: _MASK_STRIDE, _MASK_STRIDE // 2 :: _MASK_STRIDE]
            rows["masks"][index, : sampled.shape[0], : sampled.shape[1]] = sampled
            if mask.any():
                profiles = (mask.sum(axis, dtype=np.int32) for axis in (0, 1))
                rows["centers"][index] = [np.average(np.arange(len(p)), weights=p) for p in profiles]
    return {
        "name": example.name,
        "image": place_image(example.read_image()[:, columns], placement),
        "content": content,
        "extent": round_up(content, ALIGNMENT),
        "colored": content - np.array([_DISTRUSTED_ROWS * content[0] // example.size[0], 0], np.int32),
        **{key: np.pad(value, [(0, objects - count)] + [(0, 0)] * (value.ndim - 1)) for key, value in rows.items()},
    }
