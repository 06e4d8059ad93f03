r"""The objectness network, trained by itself on one fold's base classes.

    python -m launch.train --config configs/semantic_objectness.py:pascal-0,hrnet \
        --workdir runs/objectness-hrnet-pascal-0

The argument is the fold (pascal-0 to pascal-3, or coco-0 to coco-3), then hrnet, resnet50 or resnet101.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import objectness_recipe
from eninst_jax.training.config import as_config


def get_config(argument: str = "pascal-0") -> ConfigDict:
    return as_config(objectness_recipe(*argument.split(",")))
