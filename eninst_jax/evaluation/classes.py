"""Which of a model's classes a data set can score."""

from collections.abc import Sequence

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import some
from eninst_jax.data.splits import match_names
from eninst_jax.errors import UserError
from eninst_jax.records import Category


def shared_classes(dataset: Dataset, classes: Sequence[Category]) -> tuple[list[int | None], list[int]]:
    """For each of the data set's labels, the model's of the same name; and the model's labels that have a match."""
    known, learned = [category.name for category in dataset.classes], [category.name for category in classes]
    matches = match_names(known, learned)
    shared = sorted({label for label in matches if label is not None})
    if not shared:
        raise UserError(
            f"{dataset.source}: none of its classes ({some(known)}) is one of the model's ({some(learned)}). "
            "Use data with the same class names."
        )
    return matches, shared
