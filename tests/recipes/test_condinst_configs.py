"""The shipped configs against the paper's "Implementation Details"."""

import dataclasses

import pytest

from eninst_jax.instance.imr import Imr
from eninst_jax.training.config import load_recipe


def schedule(recipe):
    optimizer = recipe.training.optimizer
    return (
        optimizer.kind,
        optimizer.momentum,
        recipe.training.batch_size,
        optimizer.learning_rate,
        recipe.training.steps,
    )


@pytest.mark.parametrize(("data", "steps", "novel"), [("coco", 90_000, 20), ("voc", 20_000, 5)])
def test_base_training(data, steps, novel):
    recipe = load_recipe(f"condinst_r50_{data}_base")
    assert schedule(recipe) == ("sgd", 0.9, 8, 0.01, steps)
    assert (len(recipe.novel), recipe.supervision.kind, recipe.architecture.layout.blocks) == (
        novel,
        "masks",
        (3, 4, 6, 3),
    )
    assert [round(scale * recipe.architecture.short_side) for scale in recipe.augmentation.scales] == [
        *range(640, 801, 32)
    ]
    assert load_recipe(f"eninst_r50_{data}").novel == recipe.novel


@pytest.mark.parametrize(
    ("data", "shots", "baseline_steps", "steps", "noise"),
    [
        ("coco:", 1, 200, 500, 20),
        ("coco:", 5, 800, 500, 20),
        ("coco:", 10, 800, 800, 20),
        ("coco:", 30, 1000, 1000, 20),
        ("voc:1,", 1, 1500, 100, 10),
        ("voc:2,", 5, 1500, 500, 10),
        ("voc:3,", 10, 1500, 500, 10),
    ],
)
def test_fine_tuning(data, shots, baseline_steps, steps, noise):
    eninst, baseline = (load_recipe(f"{method}_r50_{data}{shots}") for method in ("eninst", "baseline"))
    assert schedule(eninst) == ("sgd", 0.9, 8, 0.005, steps)
    assert schedule(baseline) == ("sgd", 0.9, 8, 0.005, baseline_steps)
    assert (eninst.shots, eninst.ncc_noise, eninst.supervision.kind, eninst.imr) == (shots, noise, "boxes", Imr())
    assert eninst.ncc and eninst.mixup and eninst.refine
    assert baseline == dataclasses.replace(eninst, ncc=False, mixup=False, refine=False, training=baseline.training)
