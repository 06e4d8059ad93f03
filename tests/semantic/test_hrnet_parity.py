import jax
import numpy as np
import pytest
import safetensors.numpy

from eninst_jax.errors import UserError
from eninst_jax.ops.color import normalize_imagenet
from eninst_jax.semantic.conv_backbone import HRNET_W48, RESNET_101, joined_branches
from eninst_jax.semantic.objectness import ImageObjectness
from eninst_jax.weights.pretrained import hrnet_variables, resnet_variables
from eninst_jax.weights.torch_layout import from_torch
from tests.instance.condinst.reference import quick_jit
from tests.semantic.reference import assert_stages_match, outputs_by_module, recorded_weights, vectors

KEYS = [(r"^trunk\.", ""), (r"^decoder\.conv", "decoder.cbr.0"), (r"\.norm", ".cbr.1"), ("classifier", "conv_last")]
IMAGE = np.zeros((1, 32, 32, 3), np.uint8)


@pytest.fixture(scope="module")
def weights():
    return recorded_weights("hrnet")


@pytest.fixture(scope="module")
def template():
    return jax.eval_shape(ImageObjectness(HRNET_W48).init, jax.random.key(0), IMAGE)


def run(network, variables, images, names):
    def apply(variables, images):
        wanted = lambda module, method: module.name in names  # noqa: E731
        return network.apply(variables, images, capture_intermediates=wanted)

    result, state = jax.device_get(quick_jit(apply)(variables, images))
    return result, {name: calls[0] for name, calls in outputs_by_module(state).items()}


def test_imagenet_form_from_a_file_with_timm_keys(weights, template, tmp_path):
    tensors = {key: tensor for key, tensor in weights.items() if not key.startswith("decoder")}
    for key in ("incre_modules.0.0.conv1.weight", "downsamp_modules.0.0.bias", "final_layer.0.bias", "classifier.bias"):
        tensors[key] = np.zeros(1, np.float32)
    safetensors.numpy.save_file(tensors, path := tmp_path / "model.safetensors")
    variables = hrnet_variables({kind: tree["trunk"] for kind, tree in template.items()}, str(tmp_path))
    path.unlink()
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == 65_325_120

    case = vectors("hrnet/timm_nearest")
    names = ("bn2", "layer1", "transition1.0.1", "transition1.1.0.1", "stage2.0", "stage3.3")
    branches, out = run(HRNET_W48.network(), variables, normalize_imagenet(case["image"]), names)
    found = {
        "stem": out["bn2"].clip(min=0)[..., ::8],
        "layer1": out["layer1"][..., ::16],
        "transition1_0": out["transition1.0.1"].clip(min=0)[..., ::8],
        "transition1_1": out["transition1.1.0.1"].clip(min=0)[..., ::8],
    }
    for stage in ("stage2.0", "stage3.3"):
        found |= {f"{stage[:6]}_{i}": branch[..., ::8] for i, branch in enumerate(out[stage])}
    assert_stages_match(found | {f"branch{i}": branch for i, branch in enumerate(branches)}, case)


def test_objectness_network(weights, template):
    case, variables = vectors("hrnet/segmentation_bilinear"), from_torch(template, weights, source="hr", renames=KEYS)
    names = ("stage2.0", "trunk", "norm", "decoder")
    logits, out = run(ImageObjectness(HRNET_W48), variables, case["image"], names)
    found = {f"stage2_{i}": branch[..., ::8] for i, branch in enumerate(out["trunk/stage2.0"])}
    found |= {f"branch{i}": branch[..., ::4] for i, branch in enumerate(out["trunk"])}
    found |= {
        "concat": np.asarray(quick_jit(lambda branches: joined_branches(branches, like=0))(out["trunk"]))[..., ::24],
        "decoder_hidden": out["decoder/norm"].clip(min=0)[..., ::12],
        "logits_small": out["decoder"],
        "objectness": 1 / (1 + np.exp(-logits)),
    }
    assert_stages_match(found, case)


def test_resnet_101_loads_from_torchvision_keys(tmp_path):
    """DENet's recorded ResNet-50 has those keys, and ResNet-101 only repeats its third stage's last block."""
    recorded = recorded_weights("denet").items()
    tensors = {key.removeprefix("backbone."): tensor for key, tensor in recorded if key.startswith("backbone.")}
    template = jax.eval_shape(RESNET_101.network(stages=3).init, jax.random.key(0), IMAGE.astype(np.float32))
    safetensors.numpy.save_file(tensors, path := tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=r"missing: layer3\.10\."):
        resnet_variables(template, str(path))

    last = {key: tensor for key, tensor in tensors.items() if key.startswith("layer3.5.")}
    tensors |= {key.replace(".5.", f".{n}."): tensor + n for key, tensor in last.items() for n in range(6, 23)}
    safetensors.numpy.save_file(tensors | {"fc.bias": np.zeros(1, np.float32)}, path)
    kernel = resnet_variables(template, str(path))["params"]["layer3"]["22"]["conv2"]["kernel"]
    path.unlink()
    np.testing.assert_array_equal(kernel, tensors["layer3.22.conv2.weight"].transpose(2, 3, 1, 0))
