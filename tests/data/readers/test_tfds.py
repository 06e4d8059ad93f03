"""Real TFDS data sets, prepared here with the features of TFDS's own voc, lvis and coco/2017_panoptic."""

import io
import json
import pickle
import shutil
import sys

import grain
import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image
from tensorboardX.record_writer import RecordWriter

from eninst_jax.data.reading import read_dataset
from tests.data.scenes import HEIGHT, NAMES, OBJECTS, WIDTH, assert_refused, assert_scene, mask, photo

IDS = [70_000, 300]


def png(pixels):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


class Fruit(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    BUILDER_CONFIGS = tuple(tfds.core.BuilderConfig(name=name) for name in ("boxes", "lvis", "panoptic"))

    def _info(self):
        kind, picture = self.builder_config.name, tfds.features.Image
        fields = {"bbox": tfds.features.BBoxFeature(), "label": tfds.features.ClassLabel(names=NAMES), "id": np.int64}
        fields |= {"segmentation": picture(shape=(None, None, 1))} if kind == "lvis" else {"is_crowd": np.bool_}
        features = {"image": picture(), "image/filename": tfds.features.Text(), "image/id": np.int64}
        features["panoptic_objects" if kind == "panoptic" else "objects"] = tfds.features.Sequence(fields)
        features |= {"panoptic_image": picture()} if kind == "panoptic" else {}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        kind = self.builder_config.name
        for count in range(3):
            objects, ids = [], np.zeros((HEIGHT, WIDTH), "<u4")
            for id_, (name, box) in list(zip(IDS, OBJECTS, strict=True))[:count]:
                bbox = tfds.features.BBox(box[1] / HEIGHT, box[0] / WIDTH, box[3] / HEIGHT, box[2] / WIDTH)
                extra = {"segmentation": png(mask(box) * np.uint8(255))} if kind == "lvis" else {"is_crowd": count == 1}
                objects.append({"bbox": bbox, "label": name, "id": id_, **extra})
                ids[mask(box)] = id_
            row = {"image": png(photo()), "image/filename": f"{count}.png", "image/id": count}
            if kind == "panoptic":
                row["panoptic_image"] = png(ids[..., None].view(np.uint8)[..., :3])
            yield count, row | {"panoptic_objects" if kind == "panoptic" else "objects": objects}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensorflow_datasets")
    for config in Fruit.BUILDER_CONFIGS:
        builder = Fruit(data_dir=folder, config=config.name, file_format="array_record")
        builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
    return folder


def assert_fruit(dataset, *, masks):
    assert {(example.name, len(example.labels)) for example in dataset.examples} == {(f"{n}.png", n) for n in range(3)}
    assert_scene(dataset, masks=masks, index=[example.id for example in dataset.examples].index(2))


@pytest.mark.parametrize("config", ["boxes", "lvis", "panoptic"])
def test_boxes_masks_and_crowds_without_tensorflow(folder, config):
    dataset = pickle.loads(pickle.dumps(read_dataset(f"tfds:fruit/{config}:train", images=folder)))
    assert_fruit(dataset, masks=config != "boxes")
    assert dataset.instance_counts().tolist() == [2 if config == "lvis" else 1, 1]
    assert "tensorflow" not in sys.modules


def test_a_version_and_a_slice(folder):
    assert len(read_dataset("tfds:fruit/boxes:1.0.0:train[:2]", images=folder).examples) == 2


def test_tfrecord_files(folder, tmp_path):
    """TFDS needs TensorFlow to write these, so the same records go through TensorBoard's writer."""
    copy = shutil.copytree(folder / "fruit/boxes", tmp_path / "fruit/boxes") / "1.0.0"
    (records,) = copy.glob("*.array_record*")
    writer = RecordWriter(str(shard := copy / records.name.replace("array_record", "tfrecord")))
    for record in grain.MapDataset.source(grain.sources.ArrayRecordDataSource(records)):
        writer.write(record)
    writer.close()
    info = copy / "dataset_info.json"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"fileFormat": "tfrecord"}))
    assert_fruit(whole := read_dataset("tfds:fruit/boxes:train", images=tmp_path), masks=False)
    assert [e.id for e in read_dataset("tfds:fruit/boxes:train[1:2]", images=tmp_path).examples] == [
        whole.examples[1].id
    ]
    shard.write_bytes(shard.read_bytes()[:-9])
    assert_refused(lambda: read_dataset("tfds:fruit/boxes:train[:1]", images=tmp_path), shard, "cut short")


@pytest.mark.parametrize(
    ("source", "words"),
    [("tfds:fruit", "a split"), ("tfds:nuts/all:train", "no prepared"), ("tfds:fruit/boxes:val", "Choose from train")],
)
def test_mistakes(folder, source, words):
    assert_refused(lambda: read_dataset(source, images=folder), source, words)
