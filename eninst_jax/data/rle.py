"""COCO's run-length masks. Runs go down the columns, and alternate from background."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from jaxtyping import Bool, Float, Int
from pycocotools import mask as coco_mask

from eninst_jax.records import Size


class Rle(TypedDict):
    """The compressed form, as COCO JSON holds it."""

    size: list[int]
    counts: str


def _with_text_counts(rle: dict) -> Rle:
    return {"size": [int(side) for side in rle["size"]], "counts": rle["counts"].decode()}


def rle_from_runs(runs: Sequence[int] | np.ndarray, size: Size) -> Rle:
    return _with_text_counts(coco_mask.frPyObjects({"size": list(size), "counts": np.asarray(runs).tolist()}, *size))


def rle_from_crop(crop: Bool[np.ndarray, "h w"], corner: tuple[int, int], size: Size) -> Rle:
    """The full-size mask that holds `crop` at (top, left), without allocating it. What overhangs is cut off."""
    (top, left), (height, width) = map(int, corner), map(int, size)
    crop = crop[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
    padded = np.zeros((crop.shape[1], crop.shape[0] + 2), bool)
    padded[:, 1:-1] = crop.T
    columns, rows = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), crop.shape[0] + 1)
    edges, repeats = np.unique((columns + max(left, 0)) * height + rows + max(top, 0), return_counts=True)
    # A run that leaves the bottom of one column and enters the top of the next is one run.
    edges = edges[(repeats == 1) & (edges < height * width)]
    return rle_from_runs(np.diff(edges, prepend=0, append=height * width), (height, width))


def rle_from_mask(mask: Bool[np.ndarray, "h w"]) -> Rle:
    return rle_from_crop(mask, (0, 0), (mask.shape[0], mask.shape[1]))


def rle_from_polygons(polygons: Sequence[Sequence[float] | np.ndarray], size: Size) -> Rle:
    """The union of polygons of three or more points, each x, y, x, y, ... in pixels."""
    # pycocotools allocates by the length of each edge, so far-off points are pulled in.
    reach = 4 * max(size)
    flat = [np.asarray(polygon, float).ravel().clip(-reach, reach) for polygon in polygons]
    rles = coco_mask.frPyObjects(flat, *size)
    return _with_text_counts(rles[0]) if len(rles) == 1 else rle_union(rles)


def rle_union(rles: Sequence[Rle]) -> Rle:
    return _with_text_counts(coco_mask.merge(list(rles)))


def rle_from_box(box: Float[np.ndarray, "4"], size: Size) -> Rle:
    left, top, right, bottom = box
    return rle_from_polygons([[left, top, right, top, right, bottom, left, bottom]], size)


def rle_runs(rle: Rle) -> Int[np.ndarray, " runs"]:
    """Each number is signed, in groups of 5 bits; from the fourth on it is a difference from the one two before."""
    codes = np.frombuffer(rle["counts"].encode(), np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends):
        return np.zeros(0, np.int64)
    lengths = np.diff(ends, prepend=-1)
    starts = ends + 1 - lengths
    places = np.arange(ends[-1] + 1) - np.repeat(starts, lengths)
    runs = np.add.reduceat((codes[: ends[-1] + 1] & 31) << 5 * places, starts)
    runs -= (codes[ends] & 16 > 0) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs


def rle_to_mask(rle: Rle) -> Bool[np.ndarray, "h w"]:
    runs = rle_runs(rle)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"], order="F")


def rle_area(rle: Rle) -> int:
    return int(coco_mask.area(rle))


def rle_box(rle: Rle) -> Float[np.ndarray, "4"]:
    """The tight xyxy box; zeros for an empty mask."""
    left, top, width, height = coco_mask.toBbox(rle)
    return np.array([left, top, left + width, top + height], np.float32)


def rle_sample(rle: Rle, rows: Int[np.ndarray, " y"], columns: Int[np.ndarray, " x"]) -> Bool[np.ndarray, "y x"]:
    """`mask[rows][:, columns]` without decoding the rest."""
    (rows, row_order), (columns, column_order) = np.unique_inverse(rows), np.unique_inverse(columns)
    ends = rle_runs(rle).cumsum()
    column, row = np.divmod(ends, rle["size"][0])
    # Each edge between runs moves to the first sample at or after it.
    first = np.searchsorted(columns, column)
    sampled = np.append(columns, -1)[first] == column
    moved = first * len(rows) + np.where(sampled, np.searchsorted(rows, row), 0)
    values = np.repeat(np.arange(len(ends)) % 2 == 1, np.diff(moved, prepend=0))
    return values.reshape(len(columns), len(rows))[column_order].T[row_order]


def rle_to_crop(rle: Rle) -> tuple[Bool[np.ndarray, "h w"], tuple[int, int]]:
    """The mask within its tight box, and that box's (top, left)."""
    left, top, right, bottom = rle_box(rle).astype(int).tolist()
    return rle_sample(rle, np.arange(top, bottom), np.arange(left, right)), (top, left)
