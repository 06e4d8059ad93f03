"""Scoring an objectness network by itself: how well it finds the classes it trained on, and those it never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.label_maps import true_objectness
from eninst_jax.evaluation.iou import overlaps, percent
from eninst_jax.model import DetectOptions, Model
from eninst_jax.parallel import host_share, join_shares
from eninst_jax.predicting import Predictor
from eninst_jax.records import IGNORE_LABEL


def score_objectness(model: Model, dataset: Dataset, novel: Sequence[int]) -> dict[str, Any]:
    """The IoU of objects against background, for the `novel` labels and for the rest. Each ignores the other."""
    predictor = Predictor(model, DetectOptions(), min_score=None)

    def count(example: Example) -> np.ndarray:
        labels, found = example.read_label_map(), predictor(example.read_image()).labels.astype(np.uint8)
        is_novel = np.isin(labels, np.add(novel, 1))
        groups = true_objectness(labels) & ~is_novel, is_novel
        truths = [np.where((labels == 0) | group, group, np.uint8(IGNORE_LABEL)) for group in groups]
        return np.stack([overlaps(found, truth, 2)[:, 1] for truth in truths])

    examples = tqdm(host_share(dataset.examples), desc="Scoring", unit="image", leave=False)
    base_counts, novel_counts = np.sum(join_shares(predictor.map(count, examples)), 0)
    return {"base IoU": percent(*base_counts), "novel IoU": percent(*novel_counts)}
