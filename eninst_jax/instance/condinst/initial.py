"""Where CondInst's training starts. NumPy draws it, since compiling a draw for every layer takes many seconds."""

import math

import jax
import numpy as np
from flax.traverse_util import path_aware_map
from jaxtyping import PRNGKeyArray

from eninst_jax.records import Tree

# Starts every class at a probability of 0.01.
_PRIOR_BIAS = -math.log(99)


def initial_variables(key: PRNGKeyArray, shapes: Tree) -> Tree:
    """Fills `variable_shapes`, or a part of it."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))

    def fill(path: tuple, leaf: np.ndarray) -> np.ndarray:
        return np.asarray(_draw(rng, path[1:], leaf.shape, shapes), np.float32)

    return path_aware_map(fill, shapes)


def initial_layer(key: PRNGKeyArray, name: str, kernel_shape: tuple[int, ...]) -> Tree:
    """One of the heads' output layers."""
    shapes = {"kernel": np.empty(kernel_shape), "bias": np.empty(kernel_shape[-1])}
    return initial_variables(key, {"params": {name: shapes}})["params"][name]


def _draw(rng: np.random.Generator, path: tuple[str, ...], shape: tuple[int, ...], shapes: Tree) -> np.ndarray:
    fan_in = math.prod(shape[:-1])
    match path:
        case ("mask_branch", "output", _):
            width = shapes["params"]["mask_branch"]["output"]["kernel"].shape[-2]
            return rng.uniform(-1, 1, shape) / math.sqrt(width)
        case ("mask_branch" | "fpn", _, "kernel"):
            return rng.uniform(-1, 1, shape) * math.sqrt(3 / fan_in)
        case ("backbone", *_, "conv3", "kernel"):
            # The backbone's norms never train, so blocks that didn't start as the identity would double the variance.
            return np.zeros(shape)
        case ("backbone", *_, "kernel"):
            return rng.normal(0, math.sqrt(2 / fan_in), shape)
        case (*_, "kernel"):
            return rng.normal(0, 0.01, shape)
        case ("classifier", "bias"):
            return np.full(shape, _PRIOR_BIAS)
        case (*_, "bias" | "mean"):
            return np.zeros(shape)
        case _:  # Scales and variances.
            return np.ones(shape)
