"""The shipped compact instance model's mask heads and base classifiers, from the COCO classes that VOC lacks.

    python -m launch.train --config configs/compact_instance.py --workdir runs/compact

The argument, as in `compact_instance.py:DIR`, is a folder in COCO 2017's layout.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.compact_base import CompactBase
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Optimizer, Training


def get_config(root: str = "../shared/data/coco-mini") -> ConfigDict:
    optimizer = Optimizer(
        kind="adamw",
        learning_rate=2e-3,
        weight_decay=0.1,
        decayed="kernels",
        schedule="cosine",
        warmup_steps=100,
        clip_norm=2.0,
    )
    return as_config(
        CompactBase(
            data=tuple(f"{root}/annotations/instances_{split}2017.json" for split in ("train", "val")),
            training=Training(steps=5000, batch_size=4, optimizer=optimizer, log_every=100, checkpoint_every=500),
        )
    )
