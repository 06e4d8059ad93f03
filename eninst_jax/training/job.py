"""What a recipe hands to the train loop."""

import dataclasses
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, Protocol

from jaxtyping import Array, Float, Int, PRNGKeyArray

from eninst_jax.model import Model
from eninst_jax.records import Tree

if TYPE_CHECKING:
    import grain


@dataclasses.dataclass(frozen=True, kw_only=True)
class Optimizer:
    """An optimizer and its schedule."""

    kind: Literal["sgd", "adamw"] = "sgd"
    learning_rate: float
    momentum: float = 0.9
    weight_decay: float = 0.0
    # "not_norms" spares the scale and bias of every module with "norm" in its name.
    decayed: Literal["all", "kernels", "not_norms"] = "all"
    schedule: Literal["constant", "steps", "poly", "cosine"] = "constant"
    # For "steps": the fractions of the run at which the rate drops tenfold.
    drops: tuple[float, ...] = ()
    warmup_steps: int = 0
    # The global gradient norm to clip at; 0 turns clipping off.
    clip_norm: float = 0.0
    # (top-level key of the parameters, factor on its learning rate)
    rate_factors: tuple[tuple[str, float], ...] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Training:
    """The settings of a run that don't depend on what is trained."""

    steps: int
    batch_size: int
    optimizer: Optimizer
    seed: int = 0
    log_every: int = 20
    checkpoint_every: int = 1000


class Loss(Protocol):
    def __call__(
        self, params: Tree, stats: Tree, frozen: Tree, batch: Tree, key: PRNGKeyArray, step: Int[Array, ""]
    ) -> tuple[dict[str, Float[Array, ""]], Tree]:
        """Named terms over the global batch, whose sum is minimized, and the new `stats`. `step` counts from 0."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """One thing to train. Only `params` get gradients and optimizer state; `stats` are running statistics."""

    # Gives (params, stats, frozen), with any pretrained weights loaded.
    init: Callable[[PRNGKeyArray], tuple[Tree, Tree, Tree]]
    loss: Loss
    # One stream for each input shape: endless, shuffled and augmented, with element `i` a function of the seed
    # and `i` alone. An element is a dict of NumPy arrays, plus "name", a string for messages that the loop removes.
    # Each step takes its whole batch from one stream, drawn by `stream_weights`.
    streams: tuple["grain.MapDataset", ...]
    stream_weights: tuple[float, ...] = (1.0,)
    # Turns (params, stats, frozen) into the model to save.
    finish: Callable[[Tree, Tree, Tree], Model]


class Recipe(Protocol):
    """A frozen dataclass of JSON-able settings: the typed form of a config file."""

    @property
    def training(self) -> Training: ...

    def job(self) -> Job:
        """Reads the data, refusing bad input before anything compiles."""
