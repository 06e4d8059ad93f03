"""The PFENet baseline, with its prior mask in place of objectness. It reports 60.8 mIoU on PASCAL-5i, 1-shot.

    python -m launch.train --config configs/semantic_pfenet.py:pascal-0 --workdir runs/pfenet-pascal-0

The argument is the fold: pascal-0 to pascal-3, or coco-0 to coco-3.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import fem_recipe
from eninst_jax.training.config import as_config


def get_config(fold: str = "pascal-0") -> ConfigDict:
    config = as_config(fem_recipe(fold, objectness="none"))
    config.architecture.comparison.prior = True
    config.data.novel_pixels = "background"
    return config
