import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import map_coordinates

import eninst_jax as en
from eninst_jax import predicting
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.model import DetectOptions
from eninst_jax.records import Placement

(EXAMPLE,) = shapes_dataset(1, 128, seed=1).examples


def test_results_scale_with_the_photo(shapes_model):
    small = en.predict(shapes_model, EXAMPLE.read_image())
    large = en.predict(shapes_model, Image.fromarray(EXAMPLE.read_image()).resize((1280, 1920)))
    assert sorted(small.labels) == sorted(large.labels) == sorted(EXAMPLE.labels)
    np.testing.assert_allclose(np.sort(large.boxes / [10, 15, 10, 15], 0), np.sort(small.boxes, 0), atol=2)
    assert large.mask(0).shape == (1920, 1280)


def test_a_blank_photo_comes_out_empty(shapes_model):
    found = en.predict(shapes_model, np.full((20, 20), 50, np.uint8))
    assert found.masks.shape == (0, 20, 20) and found.boxes.shape == (0, 4)


def test_photos_of_any_size_share_three_canvases(shapes_model):
    sizes = np.random.default_rng(0).integers(1, 10_000, (2000, 2)).tolist()
    assert len({shapes_model.architecture.place(size) for size in sizes}) == 3


def test_a_label_map_made_in_strips_equals_a_dense_one(monkeypatch):
    monkeypatch.setattr(predicting, "_STRIP", 500)
    logits = np.random.default_rng(0).normal(size=(6, 8, 3)).astype(np.float32)
    positions = np.meshgrid((np.arange(31) + 0.5) * 3 / 31 - 0.5, (np.arange(45) + 0.5) * 8 / 45 - 0.5, indexing="ij")
    dense = np.argmax([map_coordinates(logits[..., c], positions, order=1, mode="nearest") for c in range(3)], 0)
    np.testing.assert_array_equal(predicting.label_map(logits, Placement((12, 32), (24, 32)), (31, 45)), dense)


def test_mapping_keeps_the_order_and_reads_only_a_little_ahead(shapes_model):
    source = iter(range(1000))
    results = predicting.Predictor(shapes_model, DetectOptions(), None).map(lambda item: -item, source)
    assert [next(results) for _ in range(3)] == [0, -1, -2]
    assert next(source) < 20


@pytest.mark.parametrize("options", [{"min_score": 50}, {"min_score": float("nan")}, {"max_detections": 0}])
def test_bad_options_are_refused(shapes_model, options):
    with pytest.raises(en.UserError, match="must be from"):
        en.predict(shapes_model, EXAMPLE.read_image(), **options)
