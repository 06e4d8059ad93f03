"""The upper bound, with objectness read from the labels. The paper reports 80.3 mIoU on PASCAL-5i, 1-shot.

    python -m launch.train --config configs/semantic_true_objectness.py:pascal-0 --workdir runs/true-objectness-pascal-0

The argument is the fold: pascal-0 to pascal-3, or coco-0 to coco-3.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import fem_recipe
from eninst_jax.training.config import as_config


def get_config(fold: str = "pascal-0") -> ConfigDict:
    config = as_config(fem_recipe(fold, objectness="none"))
    config.architecture.true_objectness = True
    return config
