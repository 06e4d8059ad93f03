import jax
import numpy as np
from scipy.special import erf, softmax

from eninst_jax.backbones.dinov2 import Dinov2
from eninst_jax.weights.pretrained import dinov2_variables
from tests.tiny import random_dinov2


def numpy_dinov2(tensors, image, heads, depth):
    """Each layer's normed patch tokens, for an image whose grid is the position table's."""

    def linear(x, name):
        return x @ tensors[f"{name}.weight"].reshape(len(tensors[f"{name}.bias"]), -1).T + tensors[f"{name}.bias"]

    def norm(x, name):
        standard = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return standard * tensors[f"{name}.weight"] + tensors[f"{name}.bias"]

    pixels = ((image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    corners = range(0, len(image), 14)
    patches = np.stack([pixels[:, y : y + 14, x : x + 14].ravel() for y in corners for x in corners])
    x = np.vstack([tensors["embeddings.cls_token"][0], linear(patches, "embeddings.patch_embeddings.projection")])
    x = x + tensors["embeddings.position_embeddings"][0]
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        parts = (
            linear(norm(x, f"{block}.norm1"), f"{block}.attention.attention.{n}") for n in ("query", "key", "value")
        )
        split = zip(*(np.split(part, heads, 1) for part in parts), strict=True)
        attended = np.hstack([softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v in split])
        x = x + tensors[f"{block}.layer_scale1.lambda1"] * linear(attended, f"{block}.attention.output.dense")
        hidden = linear(norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        hidden = hidden * (1 + erf(hidden / 2**0.5)) / 2
        x = x + tensors[f"{block}.layer_scale2.lambda1"] * linear(hidden, f"{block}.mlp.fc2")
        yield norm(x, "layernorm")[1:]


def test_matches_numpy_through_the_importer(tmp_path):
    tensors, backbone = random_dinov2(tmp_path, gain=1.0)
    image = np.random.default_rng(0).integers(256, size=(56, 56, 3), dtype=np.uint8)
    tokens = jax.jit(backbone.tokens)(dinov2_variables(backbone), image[None])
    expected = np.stack(list(numpy_dinov2(tensors, image, heads=2, depth=2)), 1)
    np.testing.assert_allclose(tokens.reshape(expected.shape), expected, atol=1e-4)


def test_published_weights_match_transformers():
    """Recorded from transformers' Dinov2Model, which also resizes the position table to this 4 x 6 grid."""
    rows, columns, channels = np.ogrid[:56, :84, :3]
    image = ((3 * rows + columns * (channels + 1)) % 256).astype(np.uint8)
    tokens = jax.jit(Dinov2().tokens)(dinov2_variables(Dinov2()), image[None])
    expected = [[1.4265, -1.4055, -0.2117, -4.569], [-0.0883, 0.7735, 0.1417, -4.0352]]
    np.testing.assert_allclose(tokens[0, [0, 3], [1, 5], -1, :4], expected, atol=1e-3)
