"""The compact model's class-free mask heads, as pure functions of their parameters, for one image."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt8

from eninst_jax.backbones.dinov2 import PATCH, Dinov2
from eninst_jax.instance.compact.locator import Locator
from eninst_jax.instance.compact.outliner import Outliner, Outlines, Prompts, mask_prompts
from eninst_jax.instance.compact.scene import Scene, SceneEncoder
from eninst_jax.records import Tree


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskHeads:
    locator_widths: tuple[int, ...] = (16, 32, 48, 64)
    outliner_widths: tuple[int, ...] = (32, 48, 64, 80)
    # The side of a window's grid.
    cells: int = 48

    def init(self, key: PRNGKeyArray, backbone: Dinov2) -> Tree:
        keys, side = jax.random.split(key, 3), 2 ** (len(self.locator_widths) - 1)
        tokens = jnp.ones((side, side, len(backbone.taps), backbone.width))
        image = jnp.zeros((side * PATCH, side * PATCH, 3), jnp.uint8)
        scene, encoder = SceneEncoder().init_with_output(keys[0], tokens, image)
        (logits, _), locator = Locator(self.locator_widths).init_with_output(keys[1], scene, jnp.zeros(1, int))
        outliner = Outliner(self.outliner_widths, self.cells).init(keys[2], scene, mask_prompts(logits))
        return {"encoder": encoder["params"], "locator": locator["params"], "outliner": outliner["params"]}

    def encode(
        self,
        params: Tree,
        tokens: Float[Array, "rows columns taps width"],
        image: UInt8[Array, "h w 3"],
        *,
        dropout: float = 0.0,
        key: PRNGKeyArray | None = None,
    ) -> Scene:
        keys = None if key is None else {"dropout": key}
        return SceneEncoder().apply({"params": params["encoder"]}, tokens, image, dropout=dropout, rngs=keys)  # type: ignore[return-value]

    def locate(self, params: Tree, scene: Scene, seeds: Int[Array, " n"]) -> tuple[Array, Array]:
        return Locator(self.locator_widths).apply({"params": params["locator"]}, scene, seeds)  # type: ignore[return-value]

    def outline(self, params: Tree, scene: Scene, prompts: Prompts) -> Outlines:
        return Outliner(self.outliner_widths, self.cells).apply({"params": params["outliner"]}, scene, prompts)  # type: ignore[return-value]
