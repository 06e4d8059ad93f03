"""Backbones' variables from their published files."""

from eninst_jax.records import Tree
from eninst_jax.weights.hub import pretrained_tensors
from eninst_jax.weights.torch_layout import from_torch


def resnet_variables(template: Tree, source: str) -> Tree:
    """Fills a plain-stem `ResNet`'s variables from timm's or torchvision's keys. Stages it lacks are skipped."""
    absent = [rf"^layer{n}\." for n in range(1, 5) if f"layer{n}" not in template["params"]]
    tensors = pretrained_tensors(source)
    return from_torch(template, tensors, source=source, renames=[(r"^stem\.", "")], skip=[r"^fc\.", *absent])
