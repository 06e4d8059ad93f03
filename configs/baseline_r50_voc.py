"""ENInst's baseline, with no NCC, Mixup or IMR, on boxes of 5 novel VOC classes. The argument is SPLIT,SHOTS.

    python -m launch.train --config configs/baseline_r50_voc.py:1,10 --workdir runs/baseline_voc_1_10

The paper reports a mask AP of 13.60 for 10 shots, as the mean of the three splits.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes import condinst_paper
from eninst_jax.training.config import as_config


def get_config(argument: str = "1,10") -> ConfigDict:
    split, shots = map(int, argument.split(","))
    return as_config(condinst_paper.voc_finetune(split, shots, baseline=True))
