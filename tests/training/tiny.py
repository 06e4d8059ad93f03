"""A config for each kind of run of the two papers: the smoke configs, cut to a few steps.

They use SGD, since Adam would blow the rounding error of a gradient near zero up to a whole step. The rate is low,
since at a high one a single ReLU that rounding tips over soon sends a tiny network another way.
"""

import dataclasses

from eninst_jax.instance.condinst.objective import Supervision
from eninst_jax.recipes.condinst_finetune import CondInstFinetune
from eninst_jax.training.config import as_config, load_recipe
from eninst_jax.training.job import Optimizer, Training

TRAINING = Training(steps=3, batch_size=8, optimizer=Optimizer(learning_rate=0.001), log_every=1)


def get_config(argument):
    """The argument is the kind, then the folder that holds the runs of the other kinds."""
    kind, root = argument.split(",", 1)
    if kind == "base":
        recipe = load_recipe("smoke_instance", ["--config.data=shapes:16:64:0"])
    elif kind == "finetune":
        boxes = Supervision(kind="boxes", random_positives=16, best_positives=16)
        recipe = CondInstFinetune(
            base=f"{root}/base/model", data="shapes:16:64:1", supervision=boxes, training=TRAINING
        )
    else:
        recipe = load_recipe("smoke_semantic")
        guided = dataclasses.replace(recipe.architecture, objectness=recipe.architecture.backbone)
        if kind == "objectness":
            alone = dataclasses.replace(guided, comparison=None)
            recipe = dataclasses.replace(recipe, architecture=alone, trained=("objectness",))
        else:
            recipe = dataclasses.replace(recipe, architecture=guided, objectness_model=f"{root}/objectness/model")
    return as_config(dataclasses.replace(recipe, training=TRAINING))
