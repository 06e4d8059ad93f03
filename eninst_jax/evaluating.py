"""Scoring a model on a data set."""

from typing import Any

import numpy as np
from tqdm import tqdm

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.splits import match_names
from eninst_jax.errors import UserError
from eninst_jax.evaluation.average_precision import AveragePrecision
from eninst_jax.model import DetectOptions, Model
from eninst_jax.predicting import Predictor


def evaluate(model: Model, dataset: Dataset, *, gtoe: bool = False, refine: bool = True) -> dict[str, Any]:
    """Percentages: COCO's AP under "segm" and "bbox", or "mIoU" and "FB-IoU" for a semantic model.

    Classes are matched by name. With `gtoe`, only the classes that an image holds may be found in it.
    """
    scorer: Any
    if model.task == "instance":
        scorer = AveragePrecision(dataset, model.classes)
    elif gtoe:
        raise UserError("--gtoe is for instance models, and this one is semantic. Leave it out.")
    else:
        from eninst_jax.evaluation.iou import IoU

        scorer = IoU(dataset, model.classes)
    predictor = Predictor(model, DetectOptions(refine=refine), min_score=0)
    labels = match_names([known.name for known in dataset.classes], [learned.name for learned in model.classes])

    def run(example: Example) -> tuple[Example, Any]:
        held = [label for known in example.labels if (label := labels[known]) is not None]
        allowed = np.isin(np.arange(len(model.classes)), held) if gtoe else None
        return example, predictor(example.read_image(), allowed)

    results = predictor.map(run, dataset.examples)
    for example, found in tqdm(results, desc="Scoring", total=len(dataset.examples), unit="image", leave=False):
        scorer.add(example, found)
    return scorer.result()
