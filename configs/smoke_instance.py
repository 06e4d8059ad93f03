"""A tiny CondInst on generated shapes, to try a machine or a cluster. It downloads nothing and takes about a minute.

python -m launch.train --config configs/smoke_instance.py --workdir runs/smoke_instance
"""

from ml_collections import ConfigDict

from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.instance.condinst.network import Layout
from eninst_jax.instance.condinst.objective import Supervision
from eninst_jax.recipes.condinst_base import CondInstBase
from eninst_jax.recipes.condinst_parts import PRETRAINED_NETWORK
from eninst_jax.training.config import as_config
from eninst_jax.training.job import Optimizer, Training


def get_config() -> ConfigDict:
    layout = Layout(blocks=(1, 1, 1, 1), width=8, channels=16, tower_depth=1, groups=4, mask_width=16, mask_depth=1)
    optimizer = Optimizer(kind="adamw", learning_rate=3e-3, schedule="cosine", warmup_steps=10, clip_norm=5.0)
    return as_config(
        CondInstBase(
            data="shapes:256:64:0",
            pretrained="",
            architecture=CondInst(layout=layout, short_side=64, long_side=96),
            trained=("stem", "layer1", *PRETRAINED_NETWORK),
            supervision=Supervision(kind="masks", random_positives=16, best_positives=16),
            training=Training(steps=200, batch_size=8, optimizer=optimizer, log_every=5, checkpoint_every=10),
        )
    )
