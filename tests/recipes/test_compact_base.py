import numpy as np
import pytest

import eninst_jax as en
from eninst_jax.data.splits import VOC_CLASSES, match_names
from eninst_jax.recipes import compact_base
from eninst_jax.training.config import load_recipe
from eninst_jax.training.loop import train
from tests.tiny import tiny_recipe


def test_no_voc_label_reaches_base_training(shared_data, monkeypatch):
    seen = []

    def stop(self, examples):
        seen.extend(examples)
        raise InterruptedError

    monkeypatch.setattr(compact_base.CompactBase, "_views", stop)
    monkeypatch.setattr(compact_base, "dinov2_variables", lambda backbone: {})
    recipe = load_recipe(f"compact_instance:{shared_data / 'coco-mini'}")
    with pytest.raises(InterruptedError):
        recipe.job()
    # The counts of the 60 other classes' objects in coco-mini's train and val splits.
    assert sum(int((~example.crowd).sum()) for example in seen) == 1484 + 827
    assert np.concatenate([example.labels for example in seen]).max() == 59


def test_the_shipped_model_knows_no_voc_class():
    names = [category.name for category in en.load("compact-instance").classes]
    assert len(names) == 60 and set(match_names(VOC_CLASSES, names)) == {None}


@pytest.mark.slow
def test_base_training_learns_to_find_shapes(tmp_path):
    recipe = tiny_recipe(tmp_path, steps=400)
    model = train(recipe.job(), recipe.training)
    assert en.evaluate(model, en.read_dataset("shapes:8:128:1"))["segm"]["AP"] > 70
