"""A frozen backbone's tokens, computed once and kept on disk, so that memory does not grow with the data."""

import math
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, UInt8
from tqdm import tqdm

from eninst_jax.backbones.dinov2 import Dinov2
from eninst_jax.errors import UserError
from eninst_jax.records import Tree


def disk_array(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """An array in a temporary file that has no name, so that nothing is left behind however the process ends."""
    # The file is sparse, and filling it on a full disk would kill the process with no message.
    needed, folder = math.prod(shape) * np.dtype(dtype).itemsize, tempfile.gettempdir()
    if needed > shutil.disk_usage(folder).free:
        raise UserError(f"{folder}: too full for {needed / 1e9:.1f} GB of features. Set TMPDIR, or use fewer photos.")
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, dtype, "w+", shape=shape)


@jax.jit(static_argnums=0)
def _encode(backbone: Dinov2, variables: Tree, image: UInt8[Array, "h w 3"]) -> Array:
    return backbone.tokens(variables, image[None])[0].astype(jnp.float16)


def cached_tokens(
    backbone: Dinov2, variables: Tree, count: int, image_at: Callable[[int], UInt8[np.ndarray, "h w 3"]]
) -> Float[np.ndarray, "count rows columns taps width"]:
    """The float16 tokens of `count` images of one size. The next image is read while this one is encoded."""
    variables = jax.device_put(variables)
    image = image_at(0)
    cache = disk_array((count, *_encode.eval_shape(backbone, variables, image).shape), np.float16)
    with ThreadPoolExecutor(1) as reader:
        for index in tqdm(range(count), desc="Encoding", unit="image", leave=False):
            following = reader.submit(image_at, index + 1) if index + 1 < count else None
            cache[index] = _encode(backbone, variables, image)
            if following:
                image = following.result()
    return cache
