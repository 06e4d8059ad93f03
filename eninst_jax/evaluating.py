"""Scoring a model on a data set."""

from typing import Any

import numpy as np
from tqdm import tqdm

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.splits import match_names
from eninst_jax.errors import UserError
from eninst_jax.evaluation.average_precision import AveragePrecision
from eninst_jax.model import DetectOptions, Model
from eninst_jax.parallel import host_share, is_leader, stream_shares
from eninst_jax.predicting import Predictor


def evaluate(model: Model, dataset: Dataset, *, gtoe: bool = False, refine: bool = True) -> dict[str, Any]:
    """Percentages: COCO's AP under "segm" and "bbox", or "mIoU" and "FB-IoU" for a semantic model.

    Classes are matched by name. With `gtoe`, only the classes that an image holds may be found in it.
    In a job of several hosts all must call it: they share the images, and each gets the same figures.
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

    def run(example: Example) -> Any:
        held = [label for known in example.labels if (label := labels[known]) is not None]
        allowed = np.isin(np.arange(len(model.classes)), held) if gtoe else None
        try:
            return predictor(example.read_image(), allowed)
        except UserError as error:
            return error  # So that every host raises it.

    examples = dataset.examples
    results = stream_shares(predictor.map(run, host_share(examples)), len(examples))
    progress = tqdm(results, "Scoring", len(examples), unit="image", leave=False, disable=not is_leader())
    for example, found in zip(examples, progress, strict=True):
        if isinstance(found, UserError):
            raise found
        scorer.add(example, found)
    return scorer.result()
