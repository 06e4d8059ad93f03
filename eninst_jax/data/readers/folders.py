"""Works out which labels a folder holds."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import msgspec

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import files_under, read_bytes, read_json, some
from eninst_jax.data.readers.choosing import choose_split
from eninst_jax.data.readers.coco import read_coco
from eninst_jax.data.readers.labelme import read_labelme
from eninst_jax.data.readers.pairs import read_pairs
from eninst_jax.data.readers.voc import read_voc_files, read_voc_split
from eninst_jax.data.readers.yolo import read_yolo
from eninst_jax.data.readers.yolo_layout import YAML_SUFFIXES, layout_of_folder, layout_of_yaml, load_description
from eninst_jax.errors import UserError

# Among files at the same depth, earlier formats win: later ones are often converted from them.
_FORMATS = ("YOLO", "VOC split", "labelme", "COCO", "VOC XML")


class _Keys(msgspec.Struct):
    shapes: msgspec.Raw = msgspec.Raw()
    images: msgspec.Raw = msgspec.Raw()
    categories: msgspec.Raw = msgspec.Raw()


def json_format(path: Path) -> str | None:
    keys = read_json(path, _Keys | list[msgspec.Raw], "a label file")  # type: ignore[arg-type, var-annotated]
    if isinstance(keys, list):
        return None
    return "labelme" if keys.shapes else "COCO" if keys.images and keys.categories else None


def _format_of(path: Path) -> str | None:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        is_list = path.parent.name in ("Segmentation", "Main") and path.parent.parent.name == "ImageSets"
        return "VOC split" if is_list and path.stem in ("train", "val", "test") else None
    if suffix in YAML_SUFFIXES:
        return "YOLO" if load_description(path) else None
    if suffix == ".json":
        return None if path.name.startswith(("captions_", "person_keypoints_")) else json_format(path)
    return "VOC XML"


def read_folder(root: Path, images: Path | None, split: str) -> Dataset:
    """The format whose files lie nearest the top wins."""
    found: dict[str, list[Path]] = {}
    for path in files_under(root, (".json", ".xml", ".txt", *YAML_SUFFIXES)):
        if kind := _format_of(path):
            found.setdefault(kind, []).append(path)
    # Other programs leave XML beside photos. Among real VOC files, though, a broken one must be reported.
    if not any(b"annotation" in read_bytes(path) for path in found.get("VOC XML", ())):
        found.pop("VOC XML", None)
    if not found:
        layout = layout_of_folder(root, images, split)
        if dataset := read_yolo(layout) if layout else read_pairs(root, images, split):
            return dataset
        raise UserError(
            f"{root}: no labels in this folder. Give COCO JSON, YOLO labels with their data.yaml, labelme or VOC XML "
            "files, or folders named images and masks."
        )
    # A split file speaks for the folder two above it.
    depths = {kind: min(len(path.parts) for path in paths) - 2 * (kind == "VOC split") for kind, paths in found.items()}
    kind = min(found, key=lambda kind: (depths[kind], _FORMATS.index(kind)))
    dataset, notes = _read_files(root, kind, found[kind], images, split)
    covered = {kind, "VOC XML"} if kind == "VOC split" else {kind}
    notes += [
        f"read the {kind} labels and left out {paths[0]}" for other, paths in found.items() if other not in covered
    ]
    return dataclasses.replace(dataset, notes=(*notes, *dataset.notes))


def _read_files(
    root: Path, kind: str, paths: Sequence[Path], images: Path | None, split: str
) -> tuple[Dataset, list[str]]:
    if kind in ("labelme", "VOC XML"):
        paths, notes = choose_split({path: str(path.relative_to(root).parent) for path in paths}, split)
        return (read_labelme if kind == "labelme" else read_voc_files)(root, paths, images), notes
    if kind == "VOC split":
        paths = [path for path in paths if path.parent.name == "Segmentation"] or paths
    paths, notes = choose_split({path: str(path.relative_to(root)) for path in paths}, split)
    if len(paths) > 1:
        names = some(path.relative_to(root) for path in paths)
        raise UserError(f"{root}: it holds several sets of labels ({names}). Name one of these files.")
    if kind == "YOLO":
        return read_yolo(layout_of_yaml(paths[0], images, split)), notes
    return (read_coco if kind == "COCO" else read_voc_split)(paths[0], images), notes
