"""Semantic models small enough to train in seconds, on generated shapes."""

import functools
import tempfile

from eninst_jax.data.base_split import BaseSplit
from eninst_jax.data.episodes import Sampling
from eninst_jax.data.label_maps import Augmentation
from eninst_jax.recipes.semantic_compact import CompactSemanticBase
from eninst_jax.semantic.compact import CompactComparison, CompactObjectness, CompactSemantic
from eninst_jax.training.job import Optimizer, Training
from eninst_jax.training.loop import train
from tests.tiny import random_dinov2


def trained(recipe):
    return train(recipe.job(), recipe.training)


def compact_recipe(folder, steps):
    architecture = CompactSemantic(
        size=168,
        backbone=random_dinov2(folder)[1],
        objectness=CompactObjectness(width=8, dropout=0.1),
        comparison=CompactComparison(width=8, dilations=(1,)),
    )
    return CompactSemanticBase(
        architecture=architecture,
        trained=("objectness", "comparison"),
        data=BaseSplit(sources=("shapes:24:96:0",), novel=("cross",), novel_pixels="ignore"),
        sampling=Sampling(least_pixels=64, by="class", absent_share=0.3),
        augmentation=Augmentation(kind="stretch"),
        views=1,
        training=Training(steps=steps, batch_size=4, optimizer=Optimizer(kind="adamw", learning_rate=1e-2)),
    )


@functools.cache
def compact_base():
    """It never saw a cross labelled."""
    with tempfile.TemporaryDirectory() as folder:
        return trained(compact_recipe(folder, steps=300))
