"""A compact instance model small enough to train in seconds, on a random backbone.

`python -m tests.tiny DIR` trains one. The one in weights/stored is of format 1, and must never be replaced.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy

from eninst_jax.backbones.dinov2 import Dinov2
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.instance.compact.architecture import CompactInstance
from eninst_jax.instance.compact.heads import MaskHeads
from eninst_jax.recipes.compact_base import CompactBase
from eninst_jax.training.job import Optimizer, Training
from eninst_jax.training.loop import train
from eninst_jax.weights.store import save

STORED = Path(__file__).parent / "weights" / "stored"


def plain_scenes(count, size):
    """Pictures with no two shapes of one class, which the tiny model would take for one object."""
    examples = shapes_dataset(4 * count, size, seed=1).examples
    return [example for example in examples if len(set(example.labels)) == len(example.labels)][:count]


def random_dinov2(folder, width=16, depth=2, table_side=4, gain=0.1):
    """Writes tensors under transformers' names, and gives them with their backbone."""
    rng = np.random.default_rng(0)
    tensors = {
        "embeddings.cls_token": rng.normal(size=(1, 1, width)),
        "embeddings.mask_token": np.zeros((1, width)),
        "embeddings.position_embeddings": gain * rng.normal(size=(1, 1 + table_side**2, width)),
    }

    def layer(name, weight):
        tensors[f"{name}.weight"], tensors[f"{name}.bias"] = weight, rng.normal(0, 0.3, len(weight))

    # Each filter is nearly flat, so that tokens tell colours.
    filters = rng.normal(size=(width, 3, 1, 1)) + rng.normal(size=(width, 3, 14, 14))
    layer("embeddings.patch_embeddings.projection", filters / 14**2)
    layer("layernorm", rng.normal(1, 0.1, width))
    for index in range(depth):
        block = f"encoder.layer.{index}"
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layer(f"{block}.attention.{name}", rng.normal(0, width**-0.5, (width, width)))
        layer(f"{block}.mlp.fc1", rng.normal(0, width**-0.5, (4 * width, width)))
        layer(f"{block}.mlp.fc2", rng.normal(0, width**-0.5, (width, 4 * width)))
        for number in (1, 2):
            layer(f"{block}.norm{number}", rng.normal(1, 0.1, width))
            tensors[f"{block}.layer_scale{number}.lambda1"] = rng.normal(0, gain, width)
    tensors = {name: tensor.astype(np.float32) for name, tensor in tensors.items()}
    safetensors.numpy.save_file(tensors, Path(folder) / "model.safetensors")
    return tensors, Dinov2(source=str(folder), width=width, depth=depth, heads=2, table_side=table_side, taps=(1, 2))


def tiny_recipe(folder, steps):
    heads = MaskHeads(locator_widths=(8, 8), outliner_widths=(8, 8), cells=24)
    optimizer = Optimizer(kind="adamw", learning_rate=1e-2, schedule="cosine", warmup_steps=10, clip_norm=2.0)
    return CompactBase(
        data=("shapes:40:128:0",),
        training=Training(steps=steps, batch_size=4, optimizer=optimizer),
        model=CompactInstance(backbone=random_dinov2(folder)[1], heads=heads, side=224),
        zooms=(1, 1),
        instances_a_view=4,
    )


if __name__ == "__main__":
    out = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        recipe = tiny_recipe(".", steps=400)
        save(train(recipe.job(), recipe.training), out)
