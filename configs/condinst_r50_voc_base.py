"""CondInst R-50 on the masks of 15 VOC classes: ENInst's first phase. The argument is the split, 1 to 3.

python -m launch.train --config configs/condinst_r50_voc_base.py:1 --workdir runs/voc_base_1
"""

from ml_collections import ConfigDict

from eninst_jax.recipes import condinst_paper
from eninst_jax.training.config import as_config


def get_config(split: str = "1") -> ConfigDict:
    return as_config(condinst_paper.voc_base(int(split)))
