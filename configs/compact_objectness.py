"""The shipped compact semantic model's objectness head, from the COCO classes that VOC lacks.

    python -m launch.train --config configs/compact_objectness.py --workdir runs/compact-objectness

The argument, as in `compact_objectness.py:DIR`, is a folder in COCO 2017's layout.
"""

from ml_collections import ConfigDict

from eninst_jax.data.base_split import BaseSplit
from eninst_jax.data.splits import VOC_CLASSES
from eninst_jax.recipes.semantic_compact import CompactSemanticBase
from eninst_jax.semantic.compact import CompactSemantic
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Optimizer, Training


def get_config(root: str = "../shared/data/coco-mini") -> ConfigDict:
    sources = tuple(f"{root}/annotations/instances_{split}2017.json" for split in ("train", "val"))
    optimizer = Optimizer(
        kind="adamw", learning_rate=2e-3, weight_decay=1.0, decayed="kernels", schedule="cosine", warmup_steps=30
    )
    return as_config(
        CompactSemanticBase(
            architecture=CompactSemantic(comparison=None),
            trained=("objectness",),
            # As background, people and cars would teach the head to suppress what it must later find.
            data=BaseSplit(sources=sources, novel=VOC_CLASSES, novel_pixels="ignore"),
            training=Training(steps=400, batch_size=8, optimizer=optimizer, log_every=50),
        )
    )
