"""The objectness network as a model of its own, for use beside other models."""

import dataclasses

from eninst_jax.errors import UserError
from eninst_jax.model import Model
from eninst_jax.records import Category
from eninst_jax.semantic.episodic import Episodic

OBJECT_CLASSES = (Category(1, "object"),)


def objectness_model(model: Model) -> Model:
    """A semantic model's objectness network alone: a semantic model whose one class is "object"."""
    if not isinstance(model.architecture, Episodic) or model.architecture.objectness is None:
        raise UserError('this model has no objectness network. Give one that has, such as load("compact-semantic").')
    architecture = dataclasses.replace(model.architecture, comparison=None)
    parts = ("backbone", "objectness") if architecture.needs_features else ("objectness",)
    return Model({part: model.variables[part] for part in parts}, architecture, OBJECT_CLASSES)
