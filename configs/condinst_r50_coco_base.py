"""CondInst R-50 on the masks of COCO's 60 base classes: ENInst's first phase.

python -m launch.train --config configs/condinst_r50_coco_base.py --workdir runs/coco_base
"""

from ml_collections import ConfigDict

from eninst_jax.recipes import condinst_paper
from eninst_jax.training.config import as_config


def get_config() -> ConfigDict:
    return as_config(condinst_paper.coco_base())
