"""A CondInst small enough to compile in seconds, with random weights that make it detect things."""

import functools

import jax
import numpy as np

from eninst_jax.data.dataset import numbered
from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.instance.condinst.network import Layout, variable_shapes
from eninst_jax.model import Model

LAYOUT = Layout(blocks=(1, 1, 1, 1), width=2, channels=8, tower_depth=1, groups=2, mask_width=4, mask_depth=1)


@functools.cache
def tiny_model():
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key == "kernel":
            return rng.normal(0, np.prod(leaf.shape[:-1]) ** -0.5, leaf.shape).astype(np.float32)
        # Biases are not zero, so that anything leaking from the padding shows.
        return rng.normal(0.1 if path[-1].key in ("bias", "mean") else 1, 0.1, leaf.shape).astype(np.float32)

    variables = jax.tree.map_with_path(draw, variable_shapes(LAYOUT, 4))
    variables["params"]["box"]["bias"] += 2
    variables["params"]["controller"]["kernel"] *= 0.4
    return Model(variables, CondInst(layout=LAYOUT, short_side=64, long_side=96), numbered("abcd"))
