"""Moving between an image's pixels and a small grid of cells that tiles a window (an xyxy box) of it."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from eninst_jax.ops.resize import AnyArray, linear_weights
from eninst_jax.records import Placement, Size


def _crop_weights(start: Float[Array, " n"], stop: Float[Array, " n"], cells: int, length: int) -> Array:
    step = ((stop - start) / cells)[:, None, None]
    positions = (start[:, None, None] + (jnp.arange(cells)[:, None] + 0.5) * step - 0.5).clip(0, length - 1)
    # The tent widens when the grid is coarser than the map, so that no pixel is skipped.
    weights = jnp.maximum(1 - abs(positions - jnp.arange(length)) / jnp.maximum(step, 1), 0)
    return weights / weights.sum(-1, keepdims=True)


def crop_windows(
    maps: Float[Array, "h w c"] | Float[Array, "n h w c"], windows: Float[Array, "n 4"], cells: int
) -> Float[Array, "n cells cells c"]:
    """Resamples each window, given in the maps' own pixels, from one shared map or from a map of its own."""
    rows = _crop_weights(windows[:, 1], windows[:, 3], cells, maps.shape[-3])
    columns = _crop_weights(windows[:, 0], windows[:, 2], cells, maps.shape[-2])
    strips = jnp.einsum("nyh,hwc->nywc" if maps.ndim == 3 else "nyh,nhwc->nywc", rows, maps)
    return jnp.einsum("nxw,nywc->nyxc", columns, strips)


def box_coverage(boxes: Float[Array, "n 4"], size: Size) -> Float[Array, "n h w"]:
    """The share of each cell that each box, given in cells, covers."""

    def along(start: Array, stop: Array, length: int) -> Array:
        edges = jnp.arange(length)
        return (jnp.minimum(stop[:, None], edges + 1) - jnp.maximum(start[:, None], edges)).clip(0, 1)

    return along(boxes[:, 1], boxes[:, 3], size[0])[:, :, None] * along(boxes[:, 0], boxes[:, 2], size[1])[:, None]


def mask_extents(masks: Bool[Array, "n h w"]) -> Float[Array, "n 4"]:
    """The tight box of each mask, in cells; all zeros for an empty one."""
    columns, rows = masks.any(1), masks.any(2)
    starts = [cells.argmax(1) for cells in (columns, rows)]
    stops = [cells.shape[1] - cells[:, ::-1].argmax(1) for cells in (columns, rows)]
    return jnp.stack(starts + stops, axis=1).astype(jnp.float32) * rows.any(1, keepdims=True)


def to_cells(boxes: Float[Array, "n 4"], windows: Float[Array, "n 4"], cells: int) -> Float[Array, "n 4"]:
    return (boxes - jnp.tile(windows[:, :2], 2)) * cells / jnp.tile(windows[:, 2:] - windows[:, :2], 2)


def from_cells(boxes: Float[Array, "n 4"], windows: Float[Array, "n 4"], cells: int) -> Float[Array, "n 4"]:
    return boxes / cells * jnp.tile(windows[:, 2:] - windows[:, :2], 2) + jnp.tile(windows[:, :2], 2)


def _paste_weights(start: AnyArray, stop: AnyArray, cells: int, pixels: np.ndarray) -> AnyArray:
    positions = (pixels.astype(np.float32) + 0.5 - start[..., None]) * cells / (stop - start)[..., None] - 0.5
    # The edge cells reach a quarter of a cell past the window, which covers a window that is half a pixel inset.
    return linear_weights(positions, cells) * ((positions > -0.75) & (positions < cells - 0.25))[..., None]


def paste_masks(
    probabilities: Float[Array, "*n h w"], windows: Float[Array, "*n 4"], size: Size
) -> Bool[Array, "*n height width"]:
    """Full masks for an image of `size`, from windows in that image's pixels."""
    rows = _paste_weights(windows[..., 1], windows[..., 3], probabilities.shape[-2], np.arange(size[0]))
    columns = _paste_weights(windows[..., 0], windows[..., 2], probabilities.shape[-1], np.arange(size[1]))
    return jnp.einsum("...yh,...hw,...xw->...yx", rows, probabilities, columns, precision="highest") > 0.5


def paste_crop(
    probabilities: Float[np.ndarray, "h w"], window: Float[np.ndarray, "4"], size: Size
) -> tuple[Bool[np.ndarray, "y x"], tuple[int, int]]:
    """One of `paste_masks`' masks on the host, as just the part that can be set, with that part's (top, left)."""
    above = probabilities > 0.5
    if not above.any():
        return np.zeros((0, 0), bool), (0, 0)
    weights, corner = [], []
    for axis, start, stop in ((0, window[1, ...], window[3, ...]), (1, window[0, ...], window[2, ...])):
        cells = probabilities.shape[axis]
        used, step = np.flatnonzero(above.any(1 - axis)), (stop - start) / cells
        first = min(max(math.floor(start + (used[0] - 0.5) * step), 0), size[axis])
        pixels = np.arange(first, min(math.ceil(start + (used[-1] + 1.5) * step), size[axis]))
        weights.append(_paste_weights(start, stop, cells, pixels))
        corner.append(first)
    return weights[0] @ probabilities @ weights[1].T > 0.5, (corner[0], corner[1])


def readout_weights(grid: tuple[int, ...], placement: Placement, size: Size) -> list[Float[np.ndarray, "pixels cells"]]:
    """For rows and for columns, the bilinear weights that read a grid which tiles the canvas at the photo's pixels."""
    return [
        linear_weights((np.arange(pixels, dtype=np.float32) + 0.5) * (used / pixels * cells / whole) - 0.5, cells)
        for cells, used, whole, pixels in zip(grid, placement.content, placement.canvas, size, strict=True)
    ]
