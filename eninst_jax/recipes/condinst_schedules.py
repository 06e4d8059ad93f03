"""ENInst's published optimizers and step counts."""

import dataclasses
from typing import Literal

from eninst_jax.training.job import Optimizer, Training

# By data set and whether it is the baseline: {shots: steps}.
_FINETUNE_STEPS = {
    ("coco", False): {1: 500, 5: 500, 10: 800, 30: 1000},
    ("coco", True): {1: 200, 5: 800, 10: 800, 30: 1000},
    ("voc", False): {1: 100, 5: 500, 10: 500},
    ("voc", True): {1: 1500},
}


def finetune_steps(data: Literal["coco", "voc"], shots: float, *, baseline: bool = False) -> int:
    """The steps for the nearest published number of shots at or above this one, or for the largest."""
    table = _FINETUNE_STEPS[data, baseline]
    return table[min((count for count in table if count >= shots), default=max(table))]


def finetune_training(steps: int, seed: int = 0) -> Training:
    """The paper states no warm-up or decay. This warms up for a tenth of the run."""
    return Training(steps=steps, batch_size=8, optimizer=_sgd(0.005, steps // 10), seed=seed, checkpoint_every=100)


def base_training(steps: int) -> Training:
    """The paper states no warm-up or decay, so these are CondInst's."""
    optimizer = dataclasses.replace(_sgd(0.01, 1000), schedule="steps", drops=(2 / 3, 8 / 9))
    return Training(steps=steps, batch_size=8, optimizer=optimizer)


def _sgd(learning_rate: float, warmup_steps: int) -> Optimizer:
    return Optimizer(learning_rate=learning_rate, weight_decay=1e-4, decayed="not_norms", warmup_steps=warmup_steps)
