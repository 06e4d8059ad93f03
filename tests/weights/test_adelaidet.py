"""What the importer accepts and refuses. The parity tests check the values that it places."""

import json

import numpy as np
import pytest
import safetensors.numpy

from eninst_jax.errors import UserError
from eninst_jax.instance.condinst.network import Layout
from eninst_jax.records import Category
from eninst_jax.weights.adelaidet import import_checkpoint
from tests.instance.condinst.reference import VECTORS


@pytest.fixture
def tensors():
    """AdelaiDet's own keys, for a network an eighth as wide, of one block a stage and two classes."""
    sizes = {80: 2} | {2**power: 2 ** (power - 3) for power in range(6, 12)}
    entries = json.loads((VECTORS / "manifest.json").read_text())
    entries = [entry for entry in entries if ".res" not in entry["key"] or entry["key"].split(".")[3] == "0"]
    return {entry["key"]: np.ones([sizes.get(n, n) for n in entry["shape"]], np.float32) for entry in entries}


@pytest.fixture
def imported(tmp_path):
    def save_and_import(tensors, **options):
        safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
        return import_checkpoint(tmp_path / "model.safetensors", **options)

    return save_and_import


def test_a_boxinst_checkpoint_from_several_gpus(tensors, imported):
    shapes = {
        "mask_branch.tower.4.weight": (16, 16, 1, 1),
        "mask_branch.tower.4.bias": (16,),
        "controller.weight": (233, 32, 3, 3),
        "controller.bias": (233,),
        "mask_head._iter": (1,),
        "mask_head.sizes_of_interest": (5,),
        "mask_branch.refine.0.1.num_batches_tracked": (),
        "mask_branch.seg_head.0.0.weight": (16, 32, 3, 3),
        "mask_branch.logits.bias": (2,),
    }
    tensors |= {key: np.ones(shape, np.float16) for key, shape in shapes.items()}
    model = imported({f"module.{key}": tensor for key, tensor in tensors.items()}, classes=["cat", "dog"])
    layout = Layout(blocks=(1, 1, 1, 1), width=8, resnet="msra", channels=32, mask_width=16, mask_channels=16)
    assert model.architecture.layout == layout
    assert model.classes == (Category(1, "cat"), Category(2, "dog"))
    assert model.variables["params"]["controller"]["kernel"].dtype == np.float32


def test_every_mismatch_is_in_one_line(tensors, imported):
    del tensors["controller.bias"]
    tensors["backbone.bottom_up.res3.0.conv2_offset.bias"] = np.ones(18, np.float32)
    tensors["backbone.top_block.p6.bias"] = np.ones(7, np.float32)
    causes = r"missing: controller.bias; wrong shape: backbone.top_block.p6.bias .*; not placed: .*conv2_offset.bias\)"
    with pytest.raises(UserError, match=causes):
        imported(tensors)


def test_a_detector_without_masks_is_refused(tensors, imported):
    with pytest.raises(UserError, match="has no mask_branch"):
        imported({key: tensor for key, tensor in tensors.items() if not key.startswith("mask_branch")})


def test_a_diverged_run_is_refused(tensors, imported):
    tensors["controller.bias"][3] = np.nan
    with pytest.raises(UserError, match=r"controller\.bias hold NaN"):
        imported(tensors)


@pytest.mark.parametrize("names", [["cat"], ["cat", "cat"]])
def test_each_class_needs_its_own_name(tensors, imported, names):
    with pytest.raises(UserError, match="it has 2 classes"):
        imported(tensors, classes=names)
