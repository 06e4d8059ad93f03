"""DENet with objectness. The paper reports 62.7 mIoU on PASCAL-5i, 1-shot, under DENet's protocol.

    python -m launch.train --config configs/semantic_denet.py:pascal-0 --workdir runs/denet-pascal-0

The argument is the fold: pascal-0 to pascal-3, or coco-0 to coco-3.
Train semantic_objectness.py on the same fold first, or give `pascal-0,none` for DENet itself.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import denet_recipe
from eninst_jax.training.config import as_config


def get_config(argument: str = "pascal-0") -> ConfigDict:
    return as_config(denet_recipe(*argument.split(",")))
