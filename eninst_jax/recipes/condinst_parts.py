"""Divides CondInst's variables into those that train and those that don't."""

import re
from collections.abc import Collection
from typing import Literal

from flax.traverse_util import flatten_dict, unflatten_dict

from eninst_jax.records import Tree

Part = Literal[
    "stem", "layer1", "backbone", "fpn", "mask_branch", "class_tower", "box_tower", "box", "centerness", "controller"
]
# The classifier always trains, so it is not a part to choose.
HEADS: tuple[Part, ...] = ("class_tower", "box_tower", "box", "centerness", "controller")
# "backbone" is the ResNet from layer2 on.
PRETRAINED_NETWORK: tuple[Part, ...] = ("backbone", "fpn", "mask_branch", *HEADS)


def split_variables(variables: Tree, trained: Collection[Part]) -> tuple[Tree, Tree, Tree]:
    """(params, stats, frozen). The backbone's norms never train, and the mask branch's statistics move if it does."""
    params: Tree = {}
    stats: Tree = {}
    frozen: Tree = {}
    for path, leaf in flatten_dict(variables).items():
        if _part(path[1:]) not in (*trained, "classifier") or (path[1] == "backbone" and path[-1] != "kernel"):
            frozen[path] = leaf
        else:
            (params if path[0] == "params" else stats)[path[1:]] = leaf
    return unflatten_dict(params), unflatten_dict(stats), unflatten_dict(frozen)


def merge_variables(params: Tree, stats: Tree, frozen: Tree) -> Tree:
    return unflatten_dict(flatten_dict(frozen) | flatten_dict({"params": params, "batch_stats": stats}))


def _part(path: tuple[str, ...]) -> str:
    if path[0] == "backbone" and path[1] in ("stem", "layer1"):
        return path[1]
    return re.sub(r"_scale\d$", "", path[0])
