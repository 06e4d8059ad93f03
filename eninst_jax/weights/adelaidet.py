"""Imports AdelaiDet's CondInst and BoxInst checkpoints."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from eninst_jax.data.dataset import numbered
from eninst_jax.data.files import some
from eninst_jax.data.splits import COCO_CLASSES
from eninst_jax.errors import UserError
from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.instance.condinst.network import Layout, variable_shapes
from eninst_jax.model import Model
from eninst_jax.records import Category
from eninst_jax.weights.hub import read_tensors
from eninst_jax.weights.torch_file import read_state_dict
from eninst_jax.weights.torch_layout import from_torch

_RESNET, _HEAD = "backbone.bottom_up.", "proposal_generator.fcos_head."
# Buffers that only configure or count, and the auxiliary semantic head that `_sem` models train with.
_SKIPPED = (r"^mask_head\.(sizes_of_interest|_iter)$", r"^mask_branch\.(seg_head|logits)\.")
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def import_checkpoint(
    path: str | os.PathLike, *, classes: Sequence[str] | None = None, resnet: Literal["msra", "torchvision"] = "msra"
) -> Model:
    """From a `.pth` or `.safetensors` file. The network's sizes are read from the tensors.

    The file holds no class names: without `classes`, 80 classes are taken for COCO's and others are numbered.
    Nor does it say which `resnet` it has. AdelaiDet's own configs all use "msra".
    """
    path = Path(path).expanduser()
    tensors = read_tensors(path) if path.suffix == ".safetensors" else read_state_dict(path)
    tensors = {key.removeprefix("module."): tensor for key, tensor in tensors.items()}
    if broken := [key for key, tensor in tensors.items() if not np.isfinite(tensor).all()]:
        raise UserError(f"{path}: {some(broken, 4)} hold NaN or infinity. Import a checkpoint from earlier in the run.")

    def outputs(module: str) -> int:
        weight = tensors.get(f"{module}.weight")
        if weight is None or weight.ndim != 4 or not weight.size:
            raise UserError(f"{path}: it has no {module}.weight. Name AdelaiDet's CondInst or BoxInst on ResNet-FPN.")
        return len(weight)

    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, key)) for key in tensors)

    mask_depth = count(r"mask_branch\.tower\.\d+\.0\.weight")
    layout = Layout(
        width=outputs(f"{_RESNET}stem.conv1"),
        channels=outputs("backbone.fpn_output3"),
        mask_width=outputs("mask_branch.refine.0.0"),
        mask_channels=outputs(f"mask_branch.tower.{mask_depth}"),
        mask_depth=mask_depth,
        blocks=tuple(max(count(rf"{_RESNET}res{stage}\.\d+\.conv1\.weight"), 1) for stage in range(2, 6)),
        tower_depth=count(rf"{_HEAD}cls_tower\.\d+\.weight") // 2,
        resnet=resnet,
    )
    categories = _categories(outputs(f"{_HEAD}cls_logits"), classes, path)
    shapes = variable_shapes(layout, len(categories))
    variables = from_torch(shapes, tensors, source=str(path), renames=adelaidet_renames(layout), skip=_SKIPPED)
    return Model(variables, CondInst(layout=layout), categories)


def adelaidet_renames(layout: Layout) -> list[tuple[str, str]]:
    """For `torch_key`: from this package's module names to AdelaiDet's."""
    return [
        (r"^backbone\.", _RESNET),
        *[(rf"\.layer{stage}\.", f".res{stage + 1}.") for stage in range(1, 5)],
        (r"\.bn(\d)\.", r".conv\1.norm."),
        (r"\.downsample\.0\.", ".shortcut."),
        (r"\.downsample\.1\.", ".shortcut.norm."),
        (r"^fpn\.output([67])", r"backbone.top_block.p\1"),
        (r"^fpn\.", "backbone.fpn_"),
        *[(rf"_tower\.conv{i + 1}\.", f"_tower.{3 * i}.") for i in range(layout.tower_depth)],
        *[(rf"_tower\.norm{i + 1}\.", f"_tower.{3 * i + 1}.") for i in range(layout.tower_depth)],
        (r"^class_tower", f"{_HEAD}cls_tower"),
        (r"^box_tower", f"{_HEAD}bbox_tower"),
        (r"^classifier", f"{_HEAD}cls_logits"),
        (r"^box\.", f"{_HEAD}bbox_pred."),
        (r"^centerness", f"{_HEAD}ctrness"),
        *[(rf"^box_scale{i + 3}", f"{_HEAD}scales.{i}.scale") for i in range(5)],
        *[(rf"\.level{i + 3}_", f".refine.{i}_") for i in range(3)],
        *[(rf"\.tower{i + 1}_", f".tower.{i}_") for i in range(layout.mask_depth)],
        (r"_conv\.", ".0."),
        (r"_norm\.", ".1."),
        (r"^mask_branch\.output", f"mask_branch.tower.{layout.mask_depth}"),
    ]


def _categories(count: int, names: Sequence[str] | None, path: Path) -> tuple[Category, ...]:
    if names is None and count == len(COCO_CLASSES):
        return tuple(map(Category, _COCO_IDS, COCO_CLASSES))
    if names is None:
        return numbered([f"class {number}" for number in range(1, count + 1)])
    if len(names) != count or len(set(names)) != count:
        raise UserError(f"{path}: it has {count} classes, but the names are {some(names)}. Give each its own name.")
    return numbered(names)
