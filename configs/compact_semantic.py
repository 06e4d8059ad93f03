"""The shipped compact semantic model's comparison head. Train compact_objectness.py first.

    python -m launch.train --config configs/compact_semantic.py --workdir runs/compact-semantic

The argument, as in `compact_semantic.py:learned,DIR`, is the objectness (`learned`, or the controls `none` and
`true`), then a folder in COCO 2017's layout.
"""

from ml_collections import ConfigDict

from eninst_jax.data.base_split import BaseSplit
from eninst_jax.data.episodes import Sampling
from eninst_jax.data.splits import VOC_CLASSES
from eninst_jax.recipes.semantic_compact import CompactSemanticBase
from eninst_jax.semantic.compact import CompactComparison, CompactSemantic
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Optimizer, Training

ARCHITECTURES = {
    "learned": CompactSemantic(),
    "none": CompactSemantic(objectness=None, comparison=CompactComparison(offset=0.6)),
    "true": CompactSemantic(objectness=None, true_objectness=True),
}


def get_config(argument: str = "learned") -> ConfigDict:
    objectness, _, root = argument.partition(",")
    root = root or "../shared/data/coco-mini"
    sources = tuple(f"{root}/annotations/instances_{split}2017.json" for split in ("train", "val"))
    optimizer = Optimizer(
        kind="adamw",
        learning_rate=3e-3,
        weight_decay=0.05,
        decayed="kernels",
        schedule="cosine",
        warmup_steps=50,
        clip_norm=1.0,
    )
    return as_config(
        CompactSemanticBase(
            architecture=ARCHITECTURES[objectness],
            objectness_model="runs/compact-objectness/model",
            # This head sees no class, so it cannot learn to suppress one, and a person is truly not their umbrella.
            data=BaseSplit(sources=sources, novel=VOC_CLASSES, novel_pixels="background"),
            sampling=Sampling(by="class", absent_share=0.15),
            shots=((1, 0.75), (4, 0.25)),
            training=Training(steps=2400, batch_size=4, optimizer=optimizer, log_every=100, checkpoint_every=800),
        )
    )
