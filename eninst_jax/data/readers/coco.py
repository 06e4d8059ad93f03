"""COCO JSON. Segmentations stay as text until a mask is asked for, so a large file reads quickly."""

import math
import os
import re
from collections.abc import Hashable
from pathlib import Path

import msgspec

from eninst_jax.data.dataset import Dataset
from eninst_jax.data.files import above, normalized, on_disk, read_json, subfolders
from eninst_jax.data.images import check_size, image_size
from eninst_jax.data.readers.builder import Labelled, Photo, build_dataset
from eninst_jax.data.readers.locating import IMAGE_FOLDERS, best_folder, paths_in, with_slashes
from eninst_jax.data.rle import Rle, rle_box, rle_from_polygons, rle_from_runs, rle_runs
from eninst_jax.data.sources import ImageFile
from eninst_jax.errors import UserError
from eninst_jax.records import Category, Size

_Id = int | float | str
_LABEL_FOLDER = re.compile(r"^(annotations?|annos?|anns?|labels?|jsons?)$", re.IGNORECASE)
# These hold pictures of labels, under the photos' own names.
_NOT_PHOTOS = ("overlays", "visualization", "masks", "labels")


class _Image(msgspec.Struct, gc=False):
    id: _Id
    file_name: str = ""
    width: int | None = None
    height: int | None = None
    # LVIS names its images only here.
    coco_url: str | None = None
    # Where the photo was when `predict` or COCO Annotator wrote the file.
    path: str | None = None


class _Category(msgspec.Struct):
    id: _Id
    name: str | int


class _Annotation(msgspec.Struct, gc=False):
    image_id: _Id
    category_id: _Id
    bbox: tuple[float, ...] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")
    iscrowd: bool | float | None = None


class _File(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation] = []


class _Runs(msgspec.Struct):
    size: tuple[int, int] | None = None
    counts: str | list[int] = ""


_SEGMENTATION = msgspec.json.Decoder(list[list[float] | float] | _Runs | None, strict=False)


class CocoMask(msgspec.Struct, frozen=True, gc=False):
    text: msgspec.Raw
    where: str

    def _parsed(self) -> list[list[float]] | _Runs | None:
        try:
            parsed = _SEGMENTATION.decode(self.text)
        except msgspec.DecodeError as error:
            raise self._broken(str(error)) from error
        if not isinstance(parsed, list):
            return parsed if parsed and parsed.counts else None
        # Some tools write one polygon without the list around it.
        polygons = [part for part in parsed if isinstance(part, list)] or [parsed]
        return [polygon[: len(polygon) // 2 * 2] for polygon in polygons if len(polygon) >= 6] or None

    def _broken(self, cause: str) -> UserError:
        return UserError(f"{self.where}: a segmentation is broken ({cause}). Export the labels again.")

    def exists(self) -> bool:
        return self._parsed() is not None

    def rle(self, size: Size) -> Rle:
        parsed = self._parsed()
        if not isinstance(parsed, _Runs):
            if not parsed or not math.isfinite(sum(map(sum, parsed))):
                raise self._broken("it has no polygon of finite numbers")
            return rle_from_polygons(parsed, size)
        counts = parsed.counts
        runs = rle_runs({"size": list(size), "counts": counts}).tolist() if isinstance(counts, str) else counts
        if (parsed.size or size) != size or sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise self._broken(f"its runs are not for a {size[1]} x {size[0]} image")
        return rle_from_runs(runs, size)


def _whole(value: _Id) -> int | str:
    if isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    return value


def _key(value: _Id) -> str:
    """Tools mix 7, 7.0 and "7" within one file."""
    return str(_whole(value))


def read_coco(path: Path, images: Path | None = None) -> Dataset:
    file = read_json(path, _File, "COCO JSON")
    categories: dict[Hashable, Category] = {}
    for entry in file.categories:
        category = Category(_whole(entry.id), str(entry.name))
        if (first := categories.setdefault(_key(entry.id), category)).name != category.name:
            raise UserError(f"{path}: category id {entry.id} is both {first.name!r} and {entry.name!r}. Renumber one.")
    photos = _photos(path, file.images, images)
    places = {key: f"{path}, image {photo.name}" for key, photo in photos.items()}
    keys = {key: key for key in categories}
    for number, annotation in enumerate(file.annotations, 1):
        image_key, key = _key(annotation.image_id), keys.get(_key(annotation.category_id))
        if image_key not in photos or key is None:
            kind, value = ("category", annotation.category_id) if key is None else ("image", annotation.image_id)
            raise UserError(
                f"{path}: annotation {number} has {kind} id {value}, which is not listed. Add or remove it."
            )
        photo, mask = photos[image_key], CocoMask(annotation.segmentation, places[image_key])
        photo.objects.append(Labelled(key, _box(annotation.bbox, mask, photo.size), mask, bool(annotation.iscrowd)))
    return build_dataset(path, list(photos.values()), categories)


def _box(bbox: tuple[float, ...] | None, mask: CocoMask, size: Size) -> tuple[float, ...]:
    if bbox and len(bbox) != 4:
        raise UserError(f"{mask.where}: a bbox has {len(bbox)} numbers. Give left, top, width and height.")
    if bbox and bbox[2] and bbox[3]:
        return bbox[0], bbox[1], bbox[0] + bbox[2], bbox[1] + bbox[3]
    if mask.exists():
        return tuple(rle_box(mask.rle(size)))
    if not bbox:
        raise UserError(f"{mask.where}: an annotation has neither a bbox nor a segmentation. Give it one or remove it.")
    return 0, 0, 0, 0


def _photos(path: Path, records: list[_Image], folder: Path | None) -> dict[str, Photo]:
    names = [with_slashes(image.file_name or "/".join((image.coco_url or "").split("/")[-2:])) for image in records]
    if "." in names:
        raise UserError(f"{path}: image id {records[names.index('.')].id} has no file_name. Add it.")
    files = _files(path, records, names, folder)
    photos: dict[str, Photo] = {}
    for record, name, file in zip(records, names, files, strict=True):
        size = (record.height, record.width) if record.height and record.width else image_size(on_disk(file))
        check_size(size, file)
        photo = Photo(id=_whole(record.id), name=name, size=size, image=ImageFile(file), objects=[])
        if (first := photos.setdefault(_key(record.id), photo)).name != name:
            raise UserError(f"{path}: image id {record.id} is both {first.name} and {name}. Renumber one.")
    return photos


def _files(path: Path, records: list[_Image], names: list[str], folder: Path | None) -> list[Path]:
    if not folder and all(record.path and Path(record.path).is_absolute() for record in records):
        recorded = [Path(str(record.path)) for record in records]
        if not records or any(map(os.path.isfile, recorded)):
            return recorded
    files = paths_in(folder or best_folder(_usual_folders(path), names, path), names)
    owners: dict[Path, str] = {}
    for file, name in zip(files, names, strict=True):
        if owners.setdefault(file, name) != name:
            raise UserError(f"{path}: several of its images would be {file}. Restore their folders, or use --images.")
    return files


def _usual_folders(path: Path) -> list[list[Path]]:
    """Beside the file; in a folder named for its split; in a folder of images; in any other folder nearby."""
    here = path.parent
    # Other folders' neighbours may be other data sets, with photos of the same names.
    root = above(here) if _LABEL_FOLDER.search(normalized(here).name) else here
    stores = [parent / name for parent in (here, above(here)) for name in IMAGE_FOLDERS if (parent / name).is_dir()]
    nearby = [folder for parent in dict.fromkeys((here, root, *stores)) for folder in subfolders(parent)]
    nearby = [folder for folder in nearby if folder.name.lower() not in _NOT_PHOTOS]
    split = re.split(r"[_.\- ]", path.stem.lower())[-1]
    named = [folder for folder in nearby if folder.name.lower() == split]
    alike = [folder for folder in nearby if folder.name.lower().startswith(split)]
    inner = [folder / "images" for folder in alike]
    return [[here], *([folder] for folder in (*named, *alike, *inner, *stores, root)), nearby[:64]]
