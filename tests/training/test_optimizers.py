import dataclasses

import jax
import numpy as np
import pytest

from eninst_jax.training.job import Optimizer, Training
from eninst_jax.training.optimizers import learning_rate, moments, scale_to_batch, update


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({}, {0: 2, 89: 2}),
        ({"schedule": "steps", "drops": (2 / 3, 8 / 9)}, {59: 2, 60: 0.2, 79: 0.2, 80: 0.02}),
        ({"schedule": "poly"}, {0: 2, 45: 1.071773}),
        ({"schedule": "cosine"}, {0: 2, 30: 1.5, 45: 1}),
        ({"warmup_steps": 10}, {0: 0.002, 5: 1.001, 10: 2}),
    ],
)
def test_schedules(settings, rates):
    training = Training(steps=90, batch_size=1, optimizer=Optimizer(learning_rate=2, **settings))
    np.testing.assert_allclose(learning_rate(training, np.array(list(rates))), list(rates.values()), rtol=1e-5)


@pytest.mark.parametrize(("kind", "rate"), [("sgd", 0.04), ("adamw", 0.02)])
def test_a_scaled_batch_sees_as_many_images(kind, rate):
    optimizer = Optimizer(kind=kind, learning_rate=0.01, warmup_steps=1000)
    scaled = scale_to_batch(Training(steps=90_000, batch_size=8, scaled_batch_size=32, optimizer=optimizer))
    assert (scaled.steps, scaled.batch_size) == (22_500, 32)
    assert scaled.optimizer == dataclasses.replace(optimizer, learning_rate=rate, warmup_steps=250)


def descend(optimizer, params, gradients):
    state = moments(optimizer).init(params)
    for grads in gradients:
        params, state = update(optimizer, optimizer.learning_rate, params, grads, state)
    return params


def test_sgd_decays_before_momentum():
    # Velocities 2 + 0.5 * 1 = 2.5, then 0.9 * 2.5 + 1 + 0.5 * 0.75 = 3.625.
    params = descend(Optimizer(learning_rate=0.1, weight_decay=0.5), {"w": 1.0}, [{"w": 2.0}, {"w": 1.0}])
    assert params["w"] == pytest.approx(0.75 - 0.3625)


def test_adamw_decays_after_its_moments():
    # Adam's first direction is the gradient's sign.
    params = descend(Optimizer(kind="adamw", learning_rate=0.1, weight_decay=0.5), {"w": 3.0}, [{"w": 200.0}])
    assert params["w"] == pytest.approx(3 - 0.1 * (1 + 1.5), rel=1e-5)


def test_clipping_is_global_and_rates_go_by_top_level_key():
    optimizer = Optimizer(learning_rate=1, clip_norm=1, rate_factors=(("b", 10.0),))
    params = descend(optimizer, {"a": {"b": 0.0}, "b": 0.0}, [{"a": {"b": np.float32(3)}, "b": np.float32(4)}])
    assert (params["a"]["b"], params["b"]) == pytest.approx((-0.6, -8))


@pytest.mark.parametrize(("decayed", "left"), [("all", [0, 0, 0]), ("not_norms", [0, 0, 1]), ("kernels", [1, 0, 1])])
def test_what_decays(decayed, left):
    params = {"conv": {"bias": 1.0, "kernel": 1.0}, "norm1": {"scale": 1.0}}
    optimizer = Optimizer(learning_rate=1, weight_decay=1, decayed=decayed)
    assert jax.tree.leaves(descend(optimizer, params, [jax.tree.map(np.zeros_like, params)])) == left
