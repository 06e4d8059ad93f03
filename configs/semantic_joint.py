"""Objectness and comparison trained together: the paper's negative result, 11.7 mIoU below the main model.

    python -m launch.train --config configs/semantic_joint.py:pascal-0 --workdir runs/joint-pascal-0

The argument is the fold: pascal-0 to pascal-3, or coco-0 to coco-3.
"""

from ml_collections import ConfigDict

from eninst_jax.recipes.semantic_presets import fem_recipe
from eninst_jax.training.config import as_config


def get_config(fold: str = "pascal-0") -> ConfigDict:
    config = as_config(fem_recipe(fold))
    config.trained = ("objectness", "comparison")
    config.objectness_model = ""
    # The rates that the objectness network has when it is trained by itself.
    optimizer = config.training.optimizer
    rates = {"objectness.trunk": 0.004, "objectness.decoder": 0.04}
    optimizer.rate_factors = tuple((name, rate / optimizer.learning_rate) for name, rate in rates.items())
    return config
