import dataclasses

import numpy as np
import pytest

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.detection_samples import Augmentation
from eninst_jax.errors import UserError
from eninst_jax.instance.condinst.architecture import CondInst
from eninst_jax.recipes.condinst_streams import condinst_streams


def photo(name, size, objects=1):
    return Example.from_arrays(np.zeros(size, np.uint8), boxes=[[0, 0, 4, 4]] * objects, name=name)


def streams_of(*examples, masks=False):
    dataset, architecture = Dataset.from_examples(examples, ["thing"]), CondInst(short_side=64, long_side=100)
    return condinst_streams(dataset, architecture, Augmentation(scales=(0.5, 1.0)), masks=masks, seed=0)


def test_each_orientation_has_one_shape_and_photos_with_nothing_to_learn_are_left_out():
    unlabelled, undrawn = photo("empty", (20, 20), 0), dataclasses.replace(photo("c", (9, 9)), ignored=np.ones(1, bool))
    photos = photo("wide", (10, 40), 3), photo("square", (20, 20)), photo("tall", (30, 20)), unlabelled, undrawn
    streams, weights = streams_of(*photos)
    assert weights == pytest.approx((2 / 3, 1 / 3))
    landscape, portrait = ([stream[i] for i in range(24)] for stream in streams)
    assert {(s["name"], s["image"].shape[:2]) for s in landscape} == {("wide", (64, 128)), ("square", (64, 128))}
    assert {(s["name"], s["image"].shape[:2], len(s["boxes"])) for s in portrait} == {("tall", (96, 64), 3)}
    # Both scales, both ways round.
    assert len({s["boxes"].tobytes() for s in portrait}) == 4


def test_boxes_alone_cannot_teach_by_masks():
    with pytest.raises(UserError, match=r"no objects with masks.*supervision\.kind"):
        streams_of(photo("a", (20, 20)), masks=True)
