import dataclasses
import pickle

import numpy as np
import pytest

from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.errors import UserError
from eninst_jax.training import sharding
from eninst_jax.training.batches import Plan, read_batches
from eninst_jax.training.packing import PackedSource
from tests.training.toy import Toy


@pytest.mark.parametrize("seed", [0, 1, 77])
def test_each_stream_is_read_in_order_and_in_proportion(seed):
    plan = Plan(Toy().job(), dataclasses.replace(Toy().training, steps=60, batch_size=2, seed=seed))
    names = [name for step in range(60) for name in plan.names(step)]
    for size, share in ((4, 80), (6, 40)):
        own = [name for name in names if name.startswith(f"{size}-")]
        assert own == [f"{size}-{index}" for index in range(len(own))]
        assert abs(len(own) - share) <= 4


@pytest.mark.parametrize("readers", [{"threads": 0}, {"threads": 3}, {"workers": 2}])
def test_any_readers_give_the_planned_batches_and_pass_on_errors(readers):
    training = dataclasses.replace(Toy().training, **readers)
    clean = Plan(Toy().job(), training)
    plan = Plan(Toy(missing=clean.names(9)[2]).job(), training)
    with read_batches(plan, training, sharding.fitting_mesh(training), range(3, 12)) as batches:
        for step in range(3, 9):
            images = [clean.example(step, slot)["image"] for slot in range(8)]
            np.testing.assert_array_equal(next(batches)["image"], images)
        with pytest.raises(UserError, match="no such file"):
            next(batches)


def test_a_closure_may_hold_one_example():
    example = shapes_dataset(1, 16, 0).examples[0]
    source = PackedSource([lambda: example.name])
    assert pickle.loads(pickle.dumps(source))[0]() == example.name
    source.close()


def test_a_worker_is_sent_neither_examples_nor_large_arrays():
    dataset, table = shapes_dataset(40, 64, 0), np.arange(2**20, dtype=np.float32).reshape(256, -1).T
    source = PackedSource([dataset, table, list(dataset.examples[::-1])])
    sent = pickle.dumps(source)
    assert len(sent) < 5000 < len(pickle.dumps(dataset.examples[0]))
    copy, mapped, backwards = pickle.loads(sent)
    source.close()
    np.testing.assert_array_equal(mapped, table)
    assert copy.classes == dataset.classes and backwards[-1].name == dataset.examples[0].name
    for ours, theirs in zip(copy.examples, dataset.examples, strict=True):
        np.testing.assert_array_equal(ours.read_image(), theirs.read_image())
        np.testing.assert_array_equal(ours.read_label_map(), theirs.read_label_map())
