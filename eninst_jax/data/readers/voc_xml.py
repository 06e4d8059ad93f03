"""Pascal VOC's XML boxes, as the challenge and labelImg write them."""

from pathlib import Path
from xml.etree import ElementTree

import msgspec

from eninst_jax.data.files import read_bytes
from eninst_jax.data.readers.builder import Labelled
from eninst_jax.errors import UserError
from eninst_jax.records import Size


class VocAnnotation(msgspec.Struct):
    file_name: str
    # None where the file records no size, or a size of 0.
    size: Size | None
    objects: list[Labelled]


def read_voc_annotation(path: Path) -> VocAnnotation:
    try:
        root = ElementTree.fromstring(read_bytes(path))
    except UserError:
        raise
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise UserError(f"{path}: broken XML ({error}). Export it again, as UTF-8.") from error
    if root.tag.rpartition("}")[2] != "annotation":
        raise UserError(f"{path}: not a VOC file, which starts with <annotation>. Export as Pascal VOC or COCO.")

    def text(node: ElementTree.Element, *tags: str) -> str:
        return node.findtext("/".join(f"{{*}}{tag}" for tag in tags), "").strip()

    def number(node: ElementTree.Element, *tags: str) -> float:
        try:
            return float(text(node, *tags))
        except ValueError as error:
            raise UserError(f"{path}: <{tags[-1]}> is {text(node, *tags)!r}, not a number. Correct it.") from error

    objects: list[Labelled] = []
    for node in root.iterfind("{*}object"):
        if not text(node, "name"):
            raise UserError(f"{path}: object {len(objects) + 1} has no <name>. Give it a class.")
        left, right = sorted(number(node, "bndbox", tag) for tag in ("xmin", "xmax"))
        top, bottom = sorted(number(node, "bndbox", tag) for tag in ("ymin", "ymax"))
        difficult = text(node, "difficult").lower() in ("1", "true")
        # VOC counts pixels from 1, and includes both ends.
        objects.append(Labelled(text(node, "name"), (left - 1, top - 1, right, bottom), difficult=difficult))
    height, width = (number(root, "size", side) if text(root, "size", side) else 0 for side in ("height", "width"))
    size = (int(height), int(width)) if 1 <= height < 2**31 and 1 <= width < 2**31 else None
    return VocAnnotation(text(root, "filename"), size, objects)
