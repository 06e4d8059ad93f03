"""Outputs recorded from PFENet, DENet and HRNet in PyTorch, and the seeded weights that gave them."""

import functools
import json
import zlib
from pathlib import Path

import jax
import numpy as np

from eninst_jax.semantic.comparison import Episodes
from tests.instance.condinst.reference import assert_near_scaled

VECTORS = Path(__file__).parent / "vectors"


@functools.cache
def vectors(name):
    return dict(np.load(VECTORS / f"{name}.npz"))


def recorded_weights(network):
    weights = {}
    for key, shape, mean, std in json.loads((VECTORS / network / "manifest.json").read_text())["tensors"]:
        noise = np.random.default_rng(zlib.crc32(key.encode())).standard_normal(shape).astype(np.float32)
        weights[key] = np.float32(mean) + np.float32(std) * (np.abs(noise) if key.endswith("running_var") else noise)
    return weights


def recorded_episodes(case, images, features, support_masks, targets):
    queries = case["query_index"]
    return Episodes(images[queries], features[queries], None, features[case["support_index"]], support_masks, targets)


def outputs_by_module(state):
    """Each call's output, under its module's path."""
    is_calls = lambda node: isinstance(node, tuple)  # noqa: E731
    found = jax.tree_util.tree_leaves_with_path(state["intermediates"], is_leaf=is_calls)
    return {"/".join(key.key for key in path[:-1]): calls for path, calls in found}


def assert_stages_match(ours, recorded, share=1e-4):
    for name, value in ours.items():
        assert_near_scaled(np.asarray(value), recorded[name], share, name)
