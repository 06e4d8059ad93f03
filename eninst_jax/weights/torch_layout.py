"""Fills Flax variables from tensors under PyTorch's names and layouts, accounting for every one."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from flax import traverse_util

from eninst_jax.data.files import some
from eninst_jax.errors import UserError
from eninst_jax.records import Tree

_LEAF_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def torch_key(path: Sequence[str], renames: Sequence[tuple[str, str]] = ()) -> str:
    """The PyTorch name of the variable at (collection, *modules, leaf), after each (pattern, replacement) in turn."""
    key = ".".join([*path[1:-1], _LEAF_NAMES.get(path[-1], path[-1])])
    for pattern, replacement in renames:
        key = re.sub(pattern, replacement, key)
    return key


def from_torch(
    template: Tree,
    tensors: Mapping[str, np.ndarray],
    *,
    source: str,
    renames: Sequence[tuple[str, str]] = (),
    skip: Sequence[str] = (),
) -> Tree:
    """Gives float32 variables shaped like `template`. Tensors that match no `skip` pattern must all be used."""
    filled, missing, misshapen = {}, [], []
    unused = {key for key in tensors if not any(re.search(p, key) for p in (r"num_batches_tracked$", *skip))}
    for path, leaf in traverse_util.flatten_dict(template).items():
        key = torch_key(path, renames)
        unused.discard(key)
        if key not in tensors:
            missing.append(key)
            continue
        tensor = np.asarray(tensors[key], np.float32)
        if path[-1] == "kernel" and tensor.ndim >= 2:
            tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)
        if tensor.squeeze().shape != tuple(n for n in leaf.shape if n != 1):
            misshapen.append(f"{key} {tensor.shape} for {leaf.shape}")
            continue
        filled[path] = np.ascontiguousarray(tensor).reshape(leaf.shape)
    problems = {"missing": missing, "wrong shape": misshapen, "not placed": sorted(unused)}
    if any(problems.values()):
        found = "; ".join(f"{kind}: {some(keys, 4)}" for kind, keys in problems.items() if keys)
        raise UserError(f"{source}: these weights are for another network ({found}). Name ones that match.")
    return traverse_util.unflatten_dict(filled)
