"""Scoring an objectness network by itself: how well it finds the classes it trained on, and those it never saw."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from tqdm import tqdm

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.results import LabelMap
from eninst_jax.evaluation.iou import confusion, percent
from eninst_jax.model import DetectOptions, Model
from eninst_jax.parallel import host_share, join_shares
from eninst_jax.predicting import Predictor


def object_pixels(model: Model, dataset: Dataset) -> Int[np.ndarray, "labels 2"]:
    """For background and then each class, the pixels that the network calls background and those it calls object."""
    predictor = Predictor(model, DetectOptions(), min_score=None)

    def count(example: Example) -> np.ndarray:
        found = predictor(example.read_image())
        assert isinstance(found, LabelMap)
        return confusion(found.labels, example.read_label_map(), len(dataset.classes) + 1)[:, :2].copy()

    examples = tqdm(host_share(dataset.examples), desc="Scoring", unit="image", leave=False)
    return np.sum(join_shares(predictor.map(count, examples)), 0)


def objectness_scores(pixels: Int[np.ndarray, "labels 2"], novel: Sequence[int]) -> dict[str, float | None]:
    """The IoU of objects against background, for the `novel` labels and for the rest. Each ignores the other."""
    is_novel = np.isin(np.arange(len(pixels) - 1), novel)
    groups = {"base IoU": pixels[1:][~is_novel], "novel IoU": pixels[1:][is_novel]}
    return {name: percent(group[:, 1].sum(), group.sum() + pixels[0, 1]) for name, group in groups.items()}
