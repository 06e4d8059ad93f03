"""The paper's backbone studies, with ASPP. It reports 57.8 mIoU on PASCAL-5i, 1-shot, for the command below.

    python -m launch.train --config configs/semantic_aspp.py:pascal-0,resnet50,hrnet --workdir runs/aspp-pascal-0

The argument is the fold, the backbone of the features, and that of the objectness network or `none`.
Backbones are resnet50, resnet101 and hrnet. Train semantic_objectness.py on the same fold first.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import aspp_recipe
from eninst_jax.training.config import as_config


def get_config(argument: str = "pascal-0") -> ConfigDict:
    return as_config(aspp_recipe(*argument.split(",")))
