"""The architectures that a saved model may name. A model's file chooses among these and can name no other code."""

import pkgutil
from typing import Any

import msgspec

from eninst_jax.errors import UserError
from eninst_jax.model import Model
from eninst_jax.records import Category

ARCHITECTURES = {
    "condinst": "eninst_jax.instance.condinst.architecture:CondInst",
    "compact-instance": "eninst_jax.instance.compact.architecture:CompactInstance",
    "compact-semantic": "eninst_jax.semantic.compact:CompactSemantic",
    "paper-semantic": "eninst_jax.semantic.paper:PaperSemantic",
}


class Blueprint(msgspec.Struct):
    """All of a model but its arrays, as plain data."""

    task: str
    architecture: str
    config: dict[str, Any]
    classes: tuple[Category, ...]
    base: str

    @staticmethod
    def of(model: Model) -> "Blueprint":
        config = msgspec.to_builtins(model.architecture)
        return Blueprint(model.task, model.architecture.name, config, model.classes, model.base)

    def static_fields(self, where: object) -> tuple[Any, tuple[Category, ...], str]:
        """A `Model`'s fields after its variables."""
        if self.architecture not in ARCHITECTURES:
            raise UserError(f"{where}: unknown architecture {self.architecture!r}. Upgrade eninst-jax.")
        try:
            architecture = msgspec.convert(self.config, pkgutil.resolve_name(ARCHITECTURES[self.architecture]))
        except msgspec.ValidationError as error:
            raise UserError(f"{where}: bad config ({error}). Correct it, or copy the model again.") from error
        return architecture, self.classes, self.base
