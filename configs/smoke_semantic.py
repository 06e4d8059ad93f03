"""A tiny episodic model on generated shapes, with no download: the way to try a new machine or cluster.

python -m launch.train --config configs/smoke_semantic.py --workdir runs/smoke-semantic
"""

from ml_collections import ConfigDict

from eninst_jax.data.base_split import BaseSplit
from eninst_jax.data.episodes import Sampling
from eninst_jax.data.label_maps import Augmentation
from eninst_jax.recipes.semantic_paper import PaperSemanticBase
from eninst_jax.semantic.conv_backbone import ConvBackbone
from eninst_jax.semantic.paper import PaperComparison, PaperSemantic
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Optimizer, Training


def get_config() -> ConfigDict:
    architecture = PaperSemantic(
        size=65,
        fit="stretch",
        backbone=ConvBackbone(source="", blocks=(1, 1, 1, 1), width=8),
        objectness=None,
        comparison=PaperComparison(width=32, scales=(9, 5)),
    )
    optimizer = Optimizer(kind="adamw", learning_rate=2e-3, schedule="cosine", warmup_steps=10, clip_norm=2.0)
    return as_config(
        PaperSemanticBase(
            architecture=architecture,
            data=BaseSplit(sources=("shapes:64:65:0",)),
            sampling=Sampling(least_pixels=64),
            augmentation=Augmentation(kind="stretch"),
            training=Training(steps=600, batch_size=8, optimizer=optimizer, log_every=5, checkpoint_every=20),
        )
    )
