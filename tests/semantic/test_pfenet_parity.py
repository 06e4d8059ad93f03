import dataclasses
import functools

import jax
import numpy as np
import pytest
from flax import traverse_util

from eninst_jax.ops.color import normalize_imagenet
from eninst_jax.ops.resize import resize_corners
from eninst_jax.semantic.conv_backbone import ConvBackbone
from eninst_jax.semantic.losses import comparison_losses
from eninst_jax.semantic.paper import PaperComparison, PaperSemantic
from eninst_jax.semantic.prototypes import prior_masks, target_cells
from eninst_jax.weights.torch_layout import from_torch, torch_key
from tests.instance.condinst.reference import quick_jit
from tests.semantic.reference import (
    assert_stages_match,
    outputs_by_module,
    recorded_episodes,
    recorded_weights,
    vectors,
)

PFENET = PaperSemantic(
    size=129, backbone=ConvBackbone(deep_stem=True), objectness=None, comparison=PaperComparison(prior=True)
)
GUIDED = dataclasses.replace(PFENET, comparison=PaperComparison(), true_objectness=True)
STEM_KEYS = [
    (rf"^stem\.{kind}{i + 1}", f"layer0.{3 * i + j}") for i in range(3) for j, kind in enumerate(("conv", "bn"))
]
HEAD_KEYS = [
    (r"^query_projection\.conv", "down_query.0"),
    (r"^support_projection\.conv", "down_supp.0"),
    (r"^body\.merge(\d)", r"init_merge.\1.0"),
    (r"^body\.exchange(\d)", lambda match: f"alpha_conv.{int(match[1]) - 1}.0"),
    (r"^body\.refine", "beta_conv."),
    (r"^body\.classifier", "inner_cls."),
    (r"^tail\.reduce", "res1.0"),
    (r"^tail\.refine", "res2"),
    (r"^tail\.classifier", "cls"),
    (r"\.conv1?\.", ".0."),
    (r"\.conv2\.", ".2."),
    (r"\.logits\.", ".3."),
]


@pytest.fixture(scope="module")
def variables():
    weights, key = recorded_weights("pfenet"), jax.random.key(0)
    trunk = jax.eval_shape(PFENET.extractor().init, key, np.zeros((1, 33, 33, 3), np.float32))
    head = jax.eval_shape(GUIDED.init_heads, key, trunk)["comparison"]
    return {
        "backbone": from_torch(trunk, weights, source="pfenet", renames=STEM_KEYS, skip=["^(?!layer)"]),
        "comparison": from_torch(head, weights, source="pfenet", renames=HEAD_KEYS, skip=["^layer"]),
    }


@pytest.fixture(scope="module")
def features(variables):
    return np.asarray(quick_jit(PFENET.extract)(variables["backbone"], vectors("pfenet/inputs")["images"]))


def episodes_of(case, features):
    inputs, targets = vectors("pfenet/inputs"), np.ones_like(case["query_index"])
    episodes = recorded_episodes(case, inputs["images"], features, inputs["masks"][case["support_index"]], targets)
    return episodes, inputs["masks"][case["query_index"]]


def stages(architecture, variables, episodes, labels):
    network, head = architecture.comparison_network(variables["backbone"]), variables["comparison"]
    prediction, state = network.apply(head, episodes, capture_intermediates=True)
    out = {name: calls[0] for name, calls in outputs_by_module(state).items()}
    by_shot = lambda x: x.reshape(*episodes.support_masks.shape[:2], *x.shape[1:])  # noqa: E731
    supports, masks = (jax.lax.collapse(x, 0, 2) for x in (episodes.support_features, episodes.support_masks))
    summaries = jax.tree.map(by_shot, network.apply(head, supports, masks, method="summarize"))
    cells, deep = target_cells(masks, supports.shape[1:3], resize_corners), network.deepen(episodes.features)
    losses, relu = comparison_losses(network, prediction, labels, episodes.targets), jax.nn.relu
    found = {
        "support_mask_small": by_shot(cells[..., 0]),
        "support_layer4": by_shot(network.deepen(supports * cells))[..., ::128],
        "query_projected": out["query_projection"][..., ::16],
        "support_projected": by_shot(out["support_projection"])[..., ::16],
        "prototype_per_shot": summaries["prototype"],
        "prototype": network.apply(head, summaries, method="condense")["prototype"],
        "tail_reduced": relu(out["tail/reduce"])[..., ::16],
        "tail_refined": out["tail/refine"][..., ::16],
        "logits_small": out["tail/classifier/logits"],
        "logits": network.enlarge(out["tail/classifier/logits"], labels.shape[1:])[:, ::3, ::3],
        "main_loss": losses["target"],
        "aux_loss": losses["auxiliary"],
    }
    for i in range(4):
        found[f"fem{i}_merged"] = merged = relu(out[f"body/merge{i}"])[..., ::16]
        if i:
            found[f"fem{i}_exchanged"] = merged + relu(out[f"body/exchange{i}"])[..., ::16]
        found[f"fem{i}_refined"] = out[f"body/refine{i}"][..., ::16]
        found[f"fem{i}_logits"] = out[f"body/classifier{i}/logits"]
    priors = prior_masks(deep, summaries["deep"])
    mask = network.enlarge(prediction.logits[..., None], labels.shape[1:])[..., 0] > 0
    return found, {"prior_per_shot": priors, "prior": priors.mean(1)}, mask


def test_backbone_stages(variables):
    case = vectors("pfenet/one_shot")
    images = normalize_imagenet(vectors("pfenet/inputs")["images"][case["query_index"]])
    out = quick_jit(PFENET.extractor().apply)(variables["backbone"], images)
    found = {"query_layer0": out["stem"][:, ::2, ::2, ::8], "query_layer1": out["layer1"][:, ::2, ::2, ::16]}
    assert_stages_match(found | {f"query_layer{n}": out[f"layer{n}"][..., :: 8 << n] for n in (2, 3, 4)}, case)


@pytest.mark.parametrize("name", ["one_shot", "two_shot"])
def test_comparison_stages(variables, features, name):
    case = vectors(f"pfenet/{name}")
    found, priors, mask = quick_jit(functools.partial(stages, PFENET))(variables, *episodes_of(case, features))
    assert_stages_match(priors, case, 5e-4)  # Stretching to 0..1 magnifies rounding.
    assert_stages_match(found, case)
    assert np.mean(mask == case["prediction"]) >= 0.999


def test_objectness_takes_the_place_of_the_prior_and_gradients_match(variables, features):
    case, network = vectors("pfenet/one_shot"), GUIDED.comparison_network(None)
    episodes, labels = episodes_of(case, features)

    def loss(head, episodes):
        return sum(comparison_losses(network, network.apply(head, episodes), labels, episodes.targets).values())

    total, grads = quick_jit(jax.value_and_grad(loss))(
        variables["comparison"], episodes.replace(objectness=case["prior"])
    )
    assert total == pytest.approx(case["main_loss"] + case["aux_loss"], rel=1e-4)
    grads = {torch_key(path, HEAD_KEYS): np.asarray(grad) for path, grad in traverse_util.flatten_dict(grads).items()}
    assert set(grads) == set(case["grad_keys"])
    found = {
        "grad_norms": [np.linalg.norm(grads[key].astype(float)) for key in case["grad_keys"]],
        "grad_cls": grads["cls.3.weight"][0, 0].T,
        "grad_guide": [grads[f"init_merge.{i}.0.weight"][0, 0, 512] for i in range(4)],
    }
    assert_stages_match(found, case)
    assert sum(grad.size for grad in grads.values()) == 10_817_034


@pytest.mark.slow
def test_full_size(variables):
    case, inputs = vectors("pfenet/full_size"), vectors("pfenet/inputs")
    chosen = [*case["query_index"], *case["support_index"][0]]
    images, masks = (inputs[name][chosen].repeat(4, 1).repeat(4, 2)[:, :473, :473] for name in ("images", "masks"))
    architecture = dataclasses.replace(PFENET, comparison=PaperComparison(prior=True, scales=(60, 30, 15, 8)))
    features = np.asarray(jax.jit(architecture.extract)(variables["backbone"], images))
    pair = {"query_index": [0], "support_index": np.array([[1]])}
    episodes = recorded_episodes(pair, images, features, masks[None, 1:], np.ones(1, int))
    found, priors, _ = jax.jit(functools.partial(stages, architecture))(variables, episodes, masks[:1])
    assert_stages_match({"prior": priors["prior"]}, case, 5e-4)
    assert_stages_match({name: found[name] for name in ("prototype", "logits_small", "main_loss", "aux_loss")}, case)
