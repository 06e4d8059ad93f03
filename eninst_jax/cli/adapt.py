"""`eninst adapt`."""

from pathlib import Path
from typing import Any

from eninst_jax.cli.process import say
from eninst_jax.data.files import some
from eninst_jax.data.output_folder import check_folder
from eninst_jax.data.reading import read_dataset


def run(data: str, images: str | None, out: Path, **options: Any) -> None:
    check_folder(out, kind="model")
    dataset = read_dataset(data, images=images)
    for note in dataset.notes:
        say(note)
    from eninst_jax.adapting import adapt
    from eninst_jax.weights.store import save

    model = adapt(dataset, **options)
    save(model, out)
    say(f"saved the {model.task} model of {some(category.name for category in model.classes)} in {out}")
