"""Imported weights against AdelaiDet, stage by stage, from pixels to masks."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from eninst_jax.instance.condinst import masks
from eninst_jax.instance.condinst.decoding import Decoding
from eninst_jax.instance.condinst.locations import pyramid_locations
from eninst_jax.instance.condinst.network import Layout, Network
from eninst_jax.instance.condinst.objective import Supervision, batch_targets, mask_positives
from eninst_jax.model import DetectOptions
from eninst_jax.ops.windows import paste_masks
from eninst_jax.records import Placement
from tests.instance.condinst.reference import CANVAS, LEVELS, assert_near, quick_jit, recorded_batch, vectors

FEATURE_LIMIT = 2e-4
STAGES = {"stem": "stem", "res2": "layer1", "res3": "layer2", "res4": "layer3", "res5": "layer4"}
NETWORK = Network(Layout(resnet="msra"), 80)
WHOLE_CANVAS = np.array([CANVAS, CANVAS], np.int32)


@pytest.fixture(scope="module")
def batch():
    return recorded_batch(masks=False)


@quick_jit
def forward(variables, batch, extents):
    """The outputs, the backbone's stages and the pyramid."""

    def wanted(module, method):
        return module.name in ("backbone", "fpn") and method == "__call__"

    outputs, state = NETWORK.apply(variables, batch["image"], batch["content"], extents, capture_intermediates=wanted)
    return outputs, *(state["intermediates"][name]["__call__"][0] for name in ("backbone", "fpn"))


@functools.partial(quick_jit, static_argnums=(0, 1))
def read_outputs(architecture, count, outputs, variables, contents):
    options = DetectOptions(max_detections=count)
    return architecture.read_outputs(outputs, variables["params"]["controller"], contents, options)


def test_the_importer_reads_the_layout_and_coco_classes(recorded_model):
    assert recorded_model.architecture.layout == NETWORK.layout
    named = {category.id: category.name for category in recorded_model.classes}
    assert (len(named), named[1], named[13], named[72], named[90]) == (80, "person", "stop sign", "tv", "toothbrush")


def test_features(recorded_model, batch):
    recorded = vectors("features")
    normalized = NETWORK.apply(recorded_model.variables, batch["image"], batch["content"], method="normalize")
    assert_near(normalized, recorded["input"], FEATURE_LIMIT, "input")
    outputs, stages, pyramid = jax.device_get(forward(recorded_model.variables, batch, WHOLE_CANVAS))
    for theirs, ours in STAGES.items():
        assert_near(stages[ours][..., ::16], recorded[theirs], FEATURE_LIMIT, theirs)
    for name, level in zip(LEVELS, pyramid, strict=True):
        assert_near(level, recorded[name], FEATURE_LIMIT, name)
    assert_near(outputs.mask_features, recorded["mask_features"], FEATURE_LIMIT, "mask_features")


def test_features_of_the_torchvision_resnet(recorded_model, batch):
    variables = jax.tree.map(lambda leaf: leaf, recorded_model.variables)
    variables["params"]["backbone"]["stem"]["conv1"]["kernel"] *= 64

    def features(network, batch):
        stages = network.stages(network.normalize(batch["image"], batch["content"]), batch["extent"])
        pyramid = network.fpn([stages[f"layer{n}"] for n in (2, 3, 4)], batch["extent"])
        return {theirs: stages[ours] for theirs, ours in STAGES.items()} | dict(zip(LEVELS, pyramid, strict=True))

    network = Network(Layout(resnet="torchvision"), 80)
    ours = jax.device_get(quick_jit(functools.partial(network.apply, method=features))(variables, batch))
    for name, recorded in vectors("features_v1_5").items():
        assert_near(ours[name][..., ::64], recorded, FEATURE_LIMIT, name)


def test_mask_features_on_batch_statistics(recorded_model):
    recorded = vectors("features")

    def branch(network, pyramid):
        return network.mask_branch(pyramid, jnp.asarray(WHOLE_CANVAS), train=True)

    run = quick_jit(functools.partial(NETWORK.apply, method=branch, mutable="batch_stats"))
    features, state = run(recorded_model.variables, [recorded[name] for name in LEVELS])
    assert_near(features, recorded["mask_features_train"], FEATURE_LIMIT)
    for name, running in state["batch_stats"]["mask_branch"]["level5_norm"].items():
        assert_near(running, recorded[f"bn_running_{name}"], FEATURE_LIMIT, name)


def test_head_outputs(recorded_model, batch):
    outputs = forward(recorded_model.variables, batch, WHOLE_CANVAS)[0]
    controller, everywhere = recorded_model.variables["params"]["controller"], np.tile(np.arange(751), (2, 1))
    heads = quick_jit(masks.mask_heads)(controller, outputs.box_features, pyramid_locations(CANVAS), everywhere)
    ours = {"logits": outputs.logits, "reg": outputs.distances, "centerness": outputs.centerness, "controller": heads}
    for name, values in ours.items():
        levels = [vectors("head")[f"{name}_{level}"] for level in LEVELS]
        recorded = np.concatenate([level.reshape(2, -1, level.shape[-1]) for level in levels], axis=1)
        assert_near(values, recorded.squeeze(), FEATURE_LIMIT, name)


def test_the_positives_that_train_masks_from_boxes(recorded_model, batch):
    @quick_jit
    def choose(outputs, batch):
        supervision = Supervision(kind="boxes")
        wanted = batch_targets(batch, pyramid_locations(CANVAS), supervision)
        return mask_positives(jax.random.key(0), outputs, wanted, supervision, objects=8)

    chosen, real = jax.device_get(choose(forward(recorded_model.variables, batch, WHOLE_CANVAS)[0], batch))
    for i, recorded in enumerate(vectors("training")["boxinst_kept"]):
        assert sorted(chosen[i][real[i]]) == np.flatnonzero(recorded).tolist()


@pytest.mark.parametrize(("run", "image"), [("batch", 0), ("batch", 1), ("alone", 0), ("capped", 0), ("capped", 1)])
def test_detections_and_masks(recorded_model, batch, run, image):
    prefix = f"{run}{image}_"
    recorded = {key.removeprefix(prefix): value for key, value in vectors("detections").items() if prefix in key}
    architecture, count = recorded_model.architecture, 100
    if run == "capped":
        architecture = dataclasses.replace(architecture, decoding=Decoding(threshold=0.002, candidates_per_level=20))
        count = 50
    # "alone" was recorded on a 160 x 160 canvas. Here it stays on the larger one, with its own extent.
    extents = np.array([(160, 160), CANVAS], np.int32) if run == "alone" else WHOLE_CANVAS
    outputs = forward(recorded_model.variables, batch, extents)[0]
    found = jax.device_get(read_outputs(architecture, count, outputs, recorded_model.variables, extents))
    found = jax.tree.map(lambda leaf: leaf[image][found.valid[image]], found)

    np.testing.assert_array_equal(found.labels, recorded["classes"])
    assert_near(found.scores, recorded["scores"], 2e-5)
    assert_near(found.boxes, recorded["boxes_input"], 5e-3)
    if run == "batch":
        assert_near(found.probabilities, recorded["mask_probs"], 2e-4)

    size = tuple(vectors("inputs")[f"original_hw{image}"].tolist())
    found = found.on_photo(Placement(tuple(batch["content"][image]), CANVAS), size)
    np.testing.assert_array_equal(np.flatnonzero(found.valid), recorded["kept"])
    assert_near(found.boxes[found.valid], recorded["boxes"], 5e-3)
    if run != "capped":
        pasted = quick_jit(functools.partial(paste_masks, size=size))(found.probabilities, found.windows)
        assert (np.asarray(pasted)[found.valid] != recorded["masks"]).mean((1, 2)).max() <= 1e-3
