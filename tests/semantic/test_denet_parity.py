import dataclasses

import jax
import numpy as np
import pytest
from flax import linen as nn
from flax import traverse_util

from eninst_jax.ops.color import normalize_imagenet
from eninst_jax.semantic.losses import comparison_losses
from eninst_jax.semantic.paper import PaperComparison, PaperSemantic
from eninst_jax.weights.torch_layout import from_torch, torch_key
from tests.instance.condinst.reference import quick_jit
from tests.semantic.reference import (
    assert_stages_match,
    outputs_by_module,
    recorded_episodes,
    recorded_weights,
    vectors,
)

DENET = PaperSemantic(size=161, objectness=None, comparison=PaperComparison(kind="denet"))
NETWORK = DENET.comparison_network(None)
HEAD_KEYS = [
    (r"^embedding\.branch(\d)", r"deeplab_head.aspp.convs.\1.0"),
    (r"^embedding\.overall", "deeplab_head.aspp.convs.4.1"),
    (r"^embedding\.merge", "deeplab_head.aspp.project.0"),
    (r"^embedding\.conv", "deeplab_head.conv1"),
    (r"^embedding\.norm", "deeplab_head.bn"),
    (r"^embedding\.reduce", "embedding.0"),
    (r"\.gate1", ".gam.gate.0"),
    (r"\.gate2", ".gam.gate.2"),
    (r"\.map", ".map.linear"),
    (r"^table", "estimator.weight"),
]


@pytest.fixture(scope="module")
def variables():
    weights, key = recorded_weights("denet"), jax.random.key(0)
    trunk = jax.eval_shape(DENET.extractor().init, key, np.zeros((1, 33, 33, 3), np.float32))
    head = jax.eval_shape(DENET.init_heads, key, trunk)["comparison"]
    trunk_keys = [(r"^(stem\.)?", "backbone.")]
    return {
        "backbone": from_torch(trunk, weights, source="denet", renames=trunk_keys, skip=["^(?!backbone)"]),
        "comparison": from_torch(head, weights, source="denet", renames=HEAD_KEYS, skip=["^backbone"]),
    }


@pytest.fixture(scope="module")
def features(variables):
    return np.asarray(quick_jit(DENET.extract)(variables["backbone"], vectors("denet/inputs")["images"]))


def episodes_of(case, features):
    inputs, targets = vectors("denet/inputs"), case["target_class"]
    masks = (inputs["labels"][case["support_index"]] == targets[:, None, None, None]).astype(np.uint8)
    return recorded_episodes(case, inputs["images"], features, masks, targets), inputs["labels"][case["query_index"]]


def binary_logits(prediction, targets):
    target = np.take_along_axis(np.asarray(prediction.classes), targets[:, None, None, None], -1)[..., 0]
    return np.stack([target - prediction.logits, target], -1)


def test_backbone_stages(variables):
    case = vectors("denet/one_shot")
    images = normalize_imagenet(vectors("denet/inputs")["images"][case["query_index"]])
    out = quick_jit(DENET.extractor().apply)(variables["backbone"], images)
    found = {"query_stem": out["stem"][:, ::2, ::2, ::8], "query_layer1": out["layer1"][:, ::2, ::2, ::32]}
    assert_stages_match(found | {f"query_layer{n}": out[f"layer{n}"][..., ::64] for n in (2, 3)}, case)


@pytest.mark.parametrize("name", ["one_shot", "two_shot"])
def test_comparison_stages(variables, features, name):
    case = vectors(f"denet/{name}")
    episodes, labels = episodes_of(case, features)

    def run(head, episodes):
        pooled = []

        def keep_pooled(method, args, kwargs, context):
            if context.module.name == "map" and context.method_name == "__call__":
                pooled.append(args[0])
            return method(*args, **kwargs)

        with nn.intercept_methods(keep_pooled):
            prediction, state = NETWORK.apply(head, episodes, capture_intermediates=True)
        loss = comparison_losses(NETWORK, prediction, labels, episodes.targets)["classes"]
        mask = NETWORK.enlarge(prediction.logits[..., None], labels.shape[1:])[..., 0] > 0
        return prediction, state, pooled[0], loss, mask

    prediction, state, pooled, loss, mask = jax.device_get(quick_jit(run)(variables["comparison"], episodes))
    out, shots = outputs_by_module(state), case["support_index"].shape
    supports, queries = out["embedding"]
    found = {
        "query_features": queries[..., ::16],
        "support_features": supports.reshape(*shots, *supports.shape[1:])[..., ::16],
        "gate": 1 / (1 + np.exp(-out["estimator/gate2"][0].reshape(*shots, -1))),
        "pooled": pooled.reshape(*shots, -1),
        "prototype_per_shot": out["estimator"][0].reshape(*shots, -1),
        "logits_full": prediction.classes,
        "logits_binary": binary_logits(prediction, case["target_class"]),
        "loss": loss,
    }
    if name == "one_shot":
        layers = {"embedding": "reduce", "aspp": "merge", "aspp4": "overall"}
        for stage, layer in (layers | {f"aspp{i}": f"branch{i}" for i in range(4)}).items():
            activation = out[f"embedding/{layer}"][1].clip(min=0)[..., ::16]
            found[f"query_{stage}"] = np.broadcast_to(activation, case[f"query_{stage}"].shape)
    assert_stages_match(found, case)
    assert np.mean(mask == case["prediction"]) >= 0.999


def test_training_step(variables, features):
    case, head = vectors("denet/train_step"), variables["comparison"]
    episodes, labels = episodes_of(case, features)

    def without_dropout(method, args, kwargs, context):
        return args[0] if isinstance(context.module, nn.Dropout) else method(*args, **kwargs)

    def loss(params, episodes):
        with nn.intercept_methods(without_dropout):
            prediction, stats = NETWORK.apply(head | {"params": params}, episodes, train=True, mutable="batch_stats")
        return comparison_losses(NETWORK, prediction, labels, episodes.targets)["classes"], (prediction, stats)

    (total, (prediction, stats)), grads = quick_jit(jax.value_and_grad(loss, has_aux=True))(head["params"], episodes)
    flat = traverse_util.flatten_dict({"params": grads})
    grads = {torch_key(path, HEAD_KEYS): np.asarray(grad) for path, grad in flat.items()}
    assert set(grads) == set(case["grad_keys"])
    norm = stats["batch_stats"]["embedding"]["norm"]
    found = {
        "loss": total,
        "logits_binary": binary_logits(prediction, case["target_class"]),
        "grad_norms": [np.linalg.norm(grads[key].astype(float)) for key in case["grad_keys"]],
        "grad_table": grads["estimator.weight"],
        "bn_running_mean": norm["mean"],
        "bn_running_var": norm["var"],
    }
    assert_stages_match(found, case)


def test_objectness_with_a_zero_column_changes_nothing(variables, features):
    case, head = vectors("denet/two_shot"), variables["comparison"]
    widen = lambda array: np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, 1)])  # noqa: E731
    estimator = head["params"]["estimator"] | {"map": jax.tree.map(widen, head["params"]["estimator"]["map"])}
    head = head | {"params": head["params"] | {"table": widen(head["params"]["table"]), "estimator": estimator}}
    objectness = np.random.default_rng(0).random((1, 161, 161), np.float32)
    network = dataclasses.replace(DENET, true_objectness=True).comparison_network(None)
    prediction = quick_jit(network.apply)(head, episodes_of(case, features)[0].replace(objectness=objectness))
    assert_stages_match({"logits_full": prediction.classes}, case)
