"""The paper's main model: ResNet-50 features, HRNet objectness and FEM. It reports 65.5 mIoU on PASCAL-5i, 1-shot.

    python -m launch.train --config configs/semantic_full.py:pascal-0 --workdir runs/full-pascal-0

The argument is the fold: pascal-0 to pascal-3, or coco-0 to coco-3.
Train semantic_objectness.py on the same fold first.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import fem_recipe
from eninst_jax.training.config import as_config


def get_config(fold: str = "pascal-0") -> ConfigDict:
    return as_config(fem_recipe(fold))
