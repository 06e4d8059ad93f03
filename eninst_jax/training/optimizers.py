"""Learning-rate schedules, the rule for another batch size, and parameter updates."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from eninst_jax.records import Tree
from eninst_jax.training.job import Optimizer, Training


def scale_to_batch(training: Training) -> Training:
    """The run at `scaled_batch_size`: as many images, at a rate that grows with the batch (its root for AdamW)."""
    if not training.scaled_batch_size:
        return training
    ratio, optimizer = training.scaled_batch_size / training.batch_size, training.optimizer
    optimizer = dataclasses.replace(
        optimizer,
        learning_rate=optimizer.learning_rate * (ratio if optimizer.kind == "sgd" else math.sqrt(ratio)),
        warmup_steps=math.ceil(optimizer.warmup_steps / ratio),
    )
    return dataclasses.replace(
        training, steps=math.ceil(training.steps / ratio), batch_size=training.scaled_batch_size, optimizer=optimizer
    )


def learning_rate(training: Training, step: Int[Array, ""]) -> Float[Array, ""]:
    """The rate of the update that follows `step` earlier ones. Warm-up is linear, from a thousandth."""
    optimizer, done = training.optimizer, step / training.steps
    decay = {
        "constant": 1.0,
        "steps": 0.1 ** sum(step >= round(drop * training.steps) for drop in optimizer.drops),
        "poly": (1 - done) ** 0.9,
        "cosine": (1 + jnp.cos(jnp.pi * done)) / 2,
    }[optimizer.schedule]
    warmup = jnp.where(step < optimizer.warmup_steps, 0.001 + 0.999 * step / max(optimizer.warmup_steps, 1), 1.0)
    return optimizer.learning_rate * decay * warmup


def moments(optimizer: Optimizer) -> optax.GradientTransformation:
    """The only part with a state. It is kept out of any chain, whose positions would enter the checkpoints' names."""
    if optimizer.kind == "sgd":
        return optax.trace(optimizer.momentum)
    return optax.scale_by_adam(b1=optimizer.momentum)


def update(optimizer: Optimizer, rate: Float[Array, ""], params: Tree, grads: Tree, state: Tree) -> tuple[Tree, Tree]:
    """New parameters and moments. As in PyTorch, SGD adds the decay before momentum, and AdamW after."""
    decay = optax.add_decayed_weights(optimizer.weight_decay, mask=_decayed(optimizer, params))
    if optimizer.clip_norm:
        grads = _stateless(optax.clip_by_global_norm(optimizer.clip_norm), grads, params)
    if optimizer.kind == "sgd":
        directions, state = moments(optimizer).update(_stateless(decay, grads, params), state)
    else:
        directions, state = moments(optimizer).update(grads, state)
        directions = _stateless(decay, directions, params)

    def descend(path: tuple, param: Array, direction: Array) -> Array:
        return param - rate * dict(optimizer.rate_factors).get(_names(path)[0], 1.0) * direction

    return jax.tree.map_with_path(descend, params, directions), state


def _stateless(transform: optax.GradientTransformation, updates: Tree, params: Tree) -> Tree:
    return transform.update(updates, transform.init(params), params)[0]


def _names(path: tuple) -> list[str]:
    return jax.tree_util.keystr(path, simple=True, separator="/").split("/")


def _decayed(optimizer: Optimizer, params: Tree) -> Tree:
    def decays(path: tuple, _: Array) -> bool:
        *modules, leaf = _names(path)
        in_norm = any("norm" in module.lower() for module in modules[-1:])
        return {"all": True, "kernels": leaf == "kernel", "not_norms": not in_norm}[optimizer.decayed]

    return jax.tree.map_with_path(decays, params)
