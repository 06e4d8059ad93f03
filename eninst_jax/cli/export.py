"""`eninst export`."""

from pathlib import Path

import jax
import jax.numpy as jnp

from eninst_jax.cli.process import say
from eninst_jax.data.images import check_size
from eninst_jax.data.output_folder import check_file, writing
from eninst_jax.inference import apply
from eninst_jax.weights.store import load


def run(model_path: str, out: Path, size: list[int] | None, max_detections: int, refine: bool) -> None:
    check_file(out, source=model_path)
    model = load(model_path)
    height, width = size or model.architecture.place((1, 1)).content
    check_size((height, width), "--size")

    # The weights are closed over, to be stored in the file. A plain dict can be read back without this package.
    def segment(images: jax.Array) -> dict[str, jax.Array]:
        return dict(apply(model, images, max_detections=max_detections, refine=refine))

    images = jax.ShapeDtypeStruct((*jax.export.symbolic_shape("batch"), height, width, 3), jnp.uint8)
    serialized = jax.export.export(jax.jit(segment), platforms=("cpu", "cuda", "tpu"))(images).serialize()
    with writing(out):
        out.write_bytes(serialized)
    say(f"wrote {out}, which takes uint8 images of shape [batch, {height}, {width}, 3]")
