"""Base training of the compact semantic model, on a fixed set of views whose tokens are computed once."""

import dataclasses
import functools
import hashlib
import os
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from eninst_jax.backbones.dinov2 import PATCH
from eninst_jax.data.base_split import Base
from eninst_jax.data.episodes import Sampling, pool_members
from eninst_jax.data.images import resize_image
from eninst_jax.data.label_maps import Augmentation, resize_labels
from eninst_jax.errors import UserError
from eninst_jax.recipes.semantic_base import SemanticBase, Viewer
from eninst_jax.recipes.token_cache import cached_tokens, disk_array
from eninst_jax.records import Tree
from eninst_jax.semantic.compact import CompactSemantic
from eninst_jax.semantic.episodic import Episodic
from eninst_jax.semantic.upsampling import FACTOR
from eninst_jax.weights.pretrained import dinov2_variables


@dataclasses.dataclass(frozen=True, kw_only=True)
class CompactSemanticBase(SemanticBase):
    architecture: CompactSemantic = CompactSemantic()
    sampling: Sampling = Sampling(by="class")
    # Base objects are mostly small and users' are often large, hence the zoom. The heads work on any grid.
    augmentation: Augmentation = Augmentation(size=336, kind="zoom", scales=(0.25, 1.0))
    # The views of each class in each image.
    views: int = 2
    # A folder that keeps the views' tokens for later runs. Empty keeps them only for this one.
    token_folder: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if "backbone" in self.trained or self.views < 1 or self.augmentation.size % PATCH:
            raise UserError(
                f"the compact model trains on cached views. Keep the backbone out of `trained`, `views` at 1 or more, "
                f"and `augmentation.size` at a multiple of {PATCH}."
            )

    def viewer(self, base: Base, augmentation: Augmentation) -> Viewer:
        shown = np.argwhere(pool_members(base.dataset, base.areas, base.labels, self.sampling)).repeat(self.views, 0)
        images = disk_array((len(shown), augmentation.size, augmentation.size, 3), np.uint8)
        # The heads read pixels and give logits only at this size, so training needs no finer pictures.
        small = (side := FACTOR * augmentation.size // PATCH, side)
        pixels, labels = disk_array((len(shown), *small, 3), np.uint8), disk_array((len(shown), *small), np.uint8)
        for index, (image, label) in enumerate(shown):
            # The training seed plays no part, so that runs share their tokens.
            rng = np.random.default_rng(index)
            images[index], whole = augmentation.view(base.dataset.examples[image], label, rng)
            pixels[index], labels[index] = resize_image(images[index], small), resize_labels(whole, small)
        arrays = {"image": pixels, "labels": labels, "features": self._tokens(images)}
        return functools.partial(_cached_view, shown, arrays)

    def initial_variables(self, architecture: Episodic, key: PRNGKeyArray) -> Tree:
        return jax.jit(architecture.init_heads)(key, dinov2_variables(self.architecture.backbone))

    def saved_variables(self, variables: Tree) -> Tree:
        return variables | {"backbone": dinov2_variables(self.architecture.backbone)}

    def _tokens(self, images: np.ndarray) -> np.ndarray:
        backbone = self.architecture.backbone

        def encode() -> np.ndarray:
            return cached_tokens(backbone, dinov2_variables(backbone), len(images), images.__getitem__)

        if not self.token_folder:
            return encode()
        digest = hashlib.sha256(repr((backbone, images.shape)).encode())
        digest.update(images.data)
        path = Path(self.token_folder) / f"{digest.hexdigest()[:24]}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            unfinished = path.with_suffix(f".{os.getpid()}.npy")
            np.save(unfinished, encode())
            unfinished.replace(path)
        return np.load(path, mmap_mode="r")


def _cached_view(
    shown: np.ndarray, arrays: dict[str, np.ndarray], image: int, label: int, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """One of an image's views of the class, or of any class where it has none. `shown` is sorted by image."""
    own = np.arange(*np.searchsorted(shown[:, 0], [image, image + 1]))
    framed = own[shown[own, 1] == label]
    index = rng.choice(framed if len(framed) else own)
    return {name: np.asarray(array[index]) for name, array in arrays.items()}
