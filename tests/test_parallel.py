"""Scoring and predicting on two real processes, with a number of images that they don't divide."""

import json

import numpy as np
import pytest
from PIL import Image

import eninst_jax as en
from tests.training import toy
from tests.training.processes import ENINST, complete

DATA = "shapes:19:32:0"


@pytest.fixture(scope="module")
def model():
    return toy.finish({}, {}, {"gain": np.ones(3, np.float32)})


def test_hosts_score_each_image_once(model, tmp_path):
    en.save(model, tmp_path / "model")
    outputs = complete(*ENINST, "evaluate", tmp_path / "model", DATA, "--json", tmp_path / "2.json", hosts=2, devices=3)
    scores = json.loads((tmp_path / "2.json").read_text())
    assert scores == en.evaluate(model, en.read_dataset(DATA))
    assert scores["counts"]["images"] == 19 and 20 < scores["mIoU"] < 100
    assert ["mIoU" in output for output in outputs] == [True, False]


def test_hosts_write_one_folder_of_predictions_and_report_a_bad_photo_once(model, tmp_path):
    photos, out, examples = tmp_path / "photos", tmp_path / "out", en.read_dataset(DATA).examples[:4]
    en.save(model, tmp_path / "model")
    photos.mkdir()
    for example in examples:
        Image.fromarray(example.read_image()).save(photos / example.name)
    (photos / "00000x.png").write_text("not a picture")
    outputs = complete(*ENINST, "predict", tmp_path / "model", photos, "--out", out, hosts=2, status=2)
    assert [output.count("00000x.png") for output in outputs] == [1, 0]
    assert len(list(out.glob("labels/*"))) == len(list(out.glob("overlays/*"))) == 4
    for example in examples:
        expected = en.predict(model, example.read_image()).labels
        np.testing.assert_array_equal(Image.open(out / "labels" / example.name), expected)
