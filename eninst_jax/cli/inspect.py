"""`eninst inspect`: what was read from DATA, and whether its photos are sound. It does not import JAX."""

import json
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from eninst_jax.cli.process import printable
from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.files import some
from eninst_jax.data.output_folder import check_file, writing
from eninst_jax.data.reading import read_dataset
from eninst_jax.data.sources import ImageFile

_MOST_DECODED = 200


def run(
    data: str,
    images: str | Path | None = None,
    json_path: Path | None = None,
) -> None:
    dataset = read_dataset(data, images=images)
    if json_path:
        check_file(json_path, source=dataset.source)
    counts = dataset.instance_counts().tolist()
    print(_report(dataset, counts))
    if json_path:
        classes = {category.name: count for category, count in zip(dataset.classes, counts, strict=True) if count}
        summary = {"images": len(dataset.examples), "instances": sum(counts), "classes": classes}
        with writing(json_path):
            json_path.write_text(json.dumps(summary, indent=2) + "\n", encoding="ascii")
    print(_check(dataset.examples))


def _report(dataset: Dataset, counts: list[int]) -> str:
    examples = dataset.examples
    rows = [
        (str(c.id), printable(c.name), f"{count:,}") for c, count in zip(dataset.classes, counts, strict=True) if count
    ]
    lines = [f"{dataset.source}: images {len(examples):,}, instances {sum(counts):,}, classes {len(rows):,}", ""]
    lines += _table([("id", "class", "instances"), *rows])
    sizes = sorted({example.size for example in examples}, key=lambda size: size[0] * size[1])
    facts = {
        "Image sizes": " to ".join(dict.fromkeys(f"{width} x {height}" for height, width in (sizes[0], sizes[-1]))),
        "Images without objects": sum(not len(example.labels) for example in examples),
        "Crowd regions, not counted": sum(int(example.crowd.sum()) for example in examples),
        "Classes without instances": some(
            c.name for c, count in zip(dataset.classes, counts, strict=True) if not count
        ),
    }
    lines += ["", *(f"{title}: {fact}" for title, fact in facts.items() if fact)]
    return "\n".join(map(printable, [*lines, *(f"Note: {note}" for note in dataset.notes)]))


def _table(rows: list[tuple[str, str, str]]) -> list[str]:
    ids, names = (max(_width(row[column]) for row in rows) for column in (0, 1))
    return [f"  {id_:>{ids}}  {name}{' ' * (names - _width(name))}  {count:>9}" for id_, name, count in rows]


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)


def _check(examples: Sequence[Example]) -> str:
    """Decodes an even sample of the photos and their masks, and raises for the first that is missing or broken."""
    for example in examples:
        if isinstance(example.image, ImageFile) and not example.image.path.exists():
            example.read_image()
    sample = examples[:: -(-len(examples) // _MOST_DECODED)]
    objects = masks = 0
    for example in sample:
        if isinstance(example.image, ImageFile):
            example.image.check(example.size)
        else:
            example.read_image()
        real = (~example.crowd).nonzero()[0].tolist()
        objects += len(real)
        masks += len([example.read_rle(index) for index in real if example.has_mask(index)])
    scope = "every image" if len(sample) == len(examples) else f"{len(sample):,} of the images"
    return f"Decoded {scope} without error. Instances there with a mask: {masks:,} of {objects:,}"
