import json

import pytest

import eninst_jax as en
from eninst_jax.cli.episodes import run
from eninst_jax.data.splits import COCO_CLASSES, VOC_CLASSES, class_key
from eninst_jax.weights.store import SHIPPED


def test_it_trained_on_the_classes_that_voc_lacks():
    trained_on = json.loads((SHIPPED / "compact-semantic" / "model.json").read_text())["config"]["trained_on"]
    assert trained_on == [name for name in COCO_CLASSES if class_key(name) not in VOC_CLASSES]


def test_one_mask_of_a_cat_finds_a_mirrored_cat_and_nothing_on_a_rocket():
    from skimage import data, draw

    photo = data.chelsea()
    outline = [(0, 40), (0, 390), (120, 385), (220, 360), (299, 330), (299, 0), (120, 0)]
    shot = en.Example.from_arrays(photo, masks=[draw.polygon2mask(photo.shape[:2], outline)])
    model = en.adapt(en.Dataset.from_examples([shot], ["cat"]), task="semantic")
    assert en.predict(model, photo[:, ::-1]).labels[:, 120:].mean() > 0.9
    assert en.predict(model, data.rocket()).labels.mean() < 0.02


@pytest.mark.slow
def test_the_documented_scores(shared_data, tmp_path):
    val = shared_data / "VOCdevkit/VOC2007/ImageSets/Segmentation/val.txt"
    run(["--data", str(val), "--json", str(tmp_path / "scores.json")])
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert [scores[f"{shots}-shot"]["mIoU"] for shots in (1, 5)] == pytest.approx([74.5, 80.5], abs=0.2)
