"""`eninst import`."""

from pathlib import Path
from typing import Any

from eninst_jax.cli.process import say
from eninst_jax.data.output_folder import check_folder
from eninst_jax.weights.adelaidet import import_checkpoint
from eninst_jax.weights.store import save


def run(checkpoint: Path, out: Path, **options: Any) -> None:
    check_folder(out, kind="base model")
    model = import_checkpoint(checkpoint, **options)
    save(model, out)
    say(f"saved the CondInst model of {len(model.classes)} classes in {out}")
