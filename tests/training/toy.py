"""A recipe that compiles in a second, and a config file for it. It has all that makes a real one hard to shard:
batch statistics, a normaliser that depends on the data, random mixing across the batch, and two input shapes."""

import dataclasses
import functools
import os
from pathlib import Path
from typing import ClassVar

import flax.linen as nn
import grain
import jax
import jax.numpy as jnp
import numpy as np

from eninst_jax.backbones.layers import BatchNorm, conv
from eninst_jax.errors import UserError
from eninst_jax.model import Model
from eninst_jax.recipes.registry import RECIPES
from eninst_jax.records import Category, Placement
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Job, Optimizer, Training
from eninst_jax.weights.architectures import ARCHITECTURES

RECIPES["toy"] = "tests.training.toy:Toy"
ARCHITECTURES["toy"] = "tests.training.toy:ToyArchitecture"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ToyArchitecture:
    name: ClassVar[str] = "toy"
    task: ClassVar[str] = "semantic"

    def place(self, size):
        return Placement((16, 16), (16, 16))

    def segment(self, variables, images, contents):
        """A disc is where red outweighs green."""
        redness = images[..., 0].astype(jnp.float32) - images[..., 1] - 40
        return jnp.stack([-redness, redness], -1) * variables["frozen"]["gain"][0]


class Network(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.tanh(BatchNorm(name="norm")(conv(128, 3, use_bias=False, name="conv")(x), train=True))
        return nn.Dense(1, name="out")(x.mean((1, 2)))[:, 0]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Toy:
    training: Training = Training(
        steps=12, batch_size=8, optimizer=Optimizer(learning_rate=0.05), log_every=1, checkpoint_every=4
    )
    # The name of an example whose target is NaN.
    poisoned: str = ""
    # The name of an example whose file is missing.
    missing: str | None = None

    def job(self):
        streams = [grain.MapDataset.range(10**6).map(functools.partial(self.example, size)) for size in (4, 6)]
        return Job(init=init, loss=loss, streams=tuple(streams), stream_weights=(2.0, 1.0), finish=finish)

    def example(self, size, index):
        name = f"{size}-{index}"
        if name == self.missing:
            raise UserError(f"{name}: no such file.")
        if trace := os.environ.get("TOY_TRACE"):
            (Path(trace) / name).touch()
        image = np.random.default_rng([size, index]).normal(size=(size, size, 3)).astype(np.float32)
        target = np.float32("nan") if name == self.poisoned else 4 * image[..., 0].mean()
        return {"name": name, "image": image, "target": target, "valid": np.bool_(index % 3 > 0)}


def with_training(**settings):
    return Toy(training=dataclasses.replace(Toy().training, **settings))


@jax.jit
def init(key):
    variables = Network().init(key, jnp.zeros((1, 4, 4, 3)))
    return variables["params"], variables["batch_stats"], {"gain": jnp.full(3, 0.5)}


def loss(params, stats, frozen, batch, key, step):
    images = frozen["gain"] * (batch["image"] + 0.1 * jax.random.permutation(key, batch["image"]))
    guess, new = Network().apply({"params": params, "batch_stats": stats}, images, mutable="batch_stats")
    error = jnp.sum((guess - batch["target"]) ** 2 * batch["valid"]) / batch["valid"].sum()
    return {"error": error, "size": 0.01 * jnp.mean(guess**2)}, new["batch_stats"]


def finish(params, stats, frozen):
    variables = {"params": params, "batch_stats": stats, "frozen": frozen}
    return Model(variables, ToyArchitecture(), (Category(1, "disc"),))


def get_config(steps="12"):
    from tests.training.toy import Toy  # Run as a config, this file is not the module that RECIPES names.

    config = as_config(Toy())
    config.training.steps = int(steps)
    return config
