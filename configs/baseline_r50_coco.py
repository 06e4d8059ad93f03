"""ENInst's baseline, with no NCC, Mixup or IMR, on boxes of COCO's 20 novel classes. The argument is the shots.

    python -m launch.train --config configs/baseline_r50_coco.py:10 --workdir runs/baseline_coco_10

The paper reports a mask AP of 7.94 for 10 shots, on the test images that show a novel class.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes import condinst_paper
from eninst_jax.training.config import as_config


def get_config(shots: str = "10") -> ConfigDict:
    return as_config(condinst_paper.coco_finetune(int(shots), baseline=True))
