import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.reading import read_dataset
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.data.shots import draw_shots, drop_empty_classes, select_classes
from tests.data.scenes import assert_refused, coco_record, photo, quick, save

SHAPES = shapes_dataset(40, 32, seed=0)


def drawn(dataset, name=None):
    return {
        (example.id, index)
        for example in dataset.examples
        for index in np.flatnonzero(~example.ignored)
        if name in (None, dataset.classes[example.labels[index]].name)
    }


@pytest.mark.parametrize("shots", [1, 2, 5, 7])
@pytest.mark.parametrize("seed", [0, 1])
def test_exactly_k_a_class_and_the_rest_ignored(shots, seed):
    few = draw_shots(SHAPES, shots, seed)
    assert few.instance_counts().tolist() == [shots] * 4
    whole = {example.id: example for example in SHAPES.examples}
    assert any(example.ignored.any() for example in few.examples)
    for example in few.examples:
        np.testing.assert_array_equal(example.boxes, whole[example.id].boxes)
        assert not example.ignored.all()
        labels = example.read_label_map()
        for index, ignored in enumerate(example.ignored):
            assert set(labels[example.read_mask(index)]) == {255 if ignored else example.labels[index] + 1}


@pytest.mark.parametrize("seed", range(3))
def test_draws_repeat_nest_and_differ_by_seed(seed):
    assert drawn(draw_shots(SHAPES, 3, seed)) == drawn(draw_shots(shapes_dataset(40, 32, seed=0), 3, seed))
    assert drawn(draw_shots(SHAPES, 3, seed)) < drawn(draw_shots(SHAPES, 5, seed))
    assert drawn(draw_shots(SHAPES, 3, seed)) != drawn(draw_shots(SHAPES, 3, seed + 1))


def test_a_class_draws_the_same_images_whatever_the_other_classes():
    alone, together = draw_shots(select_classes(SHAPES, ["cross"]), 3, 0), draw_shots(SHAPES, 3, 0)
    assert {image for image, _ in drawn(alone)} == {image for image, _ in drawn(together, "cross")}


@given(st.integers(0, 2**32))
@quick
def test_crowds_are_never_shots_and_difficult_objects_come_last(seed):
    example = Example.from_arrays(photo(), boxes=[[0, 0, 9, 9]] * 3)
    crowd, difficult = np.array([1, 0, 0], bool), np.array([0, 1, 0], bool)
    example = dataclasses.replace(example, crowd=crowd, ignored=crowd, difficult=difficult)
    dataset = Dataset.from_examples([example], ["kiwi"])
    assert draw_shots(dataset, 1, seed).examples[0].ignored.tolist() == [True, True, False]
    assert draw_shots(dataset, 2, seed).examples[0].ignored.tolist() == [True, False, False]
    assert_refused(lambda: draw_shots(dataset, 3, seed), "'kiwi' has 2", "--shots 3")


def test_shots_need_no_image_but_their_own(tmp_path):
    record = coco_record()
    record["images"] = [{**record["images"][0], "id": n, "file_name": f"{n}.png"} for n in range(500)]
    record["annotations"] = [{**record["annotations"][0], "image_id": n} for n in range(500)]
    few = draw_shots(drop_empty_classes(read_dataset(save(tmp_path / "labels.json", record))), 2, 0)
    assert len(few.examples) == 2
    for example in few.examples:
        save(tmp_path / example.name, photo())
        np.testing.assert_array_equal(example.read_image(), photo())


def test_selecting_renumbers_labels_and_keeps_ids():
    chosen = select_classes(SHAPES, ["Cross", "disc"])
    assert [(category.id, category.name) for category in chosen.classes] == [(4, "cross"), (1, "disc")]
    for before, after in zip(SHAPES.examples, chosen.examples, strict=True):
        np.testing.assert_array_equal(after.read_label_map(), np.array([0, 2, 0, 0, 1])[before.read_label_map()])


def test_mistakes():
    assert_refused(lambda: select_classes(SHAPES, ["star"]), "'star'", "disc, square")
    assert_refused(lambda: draw_shots(SHAPES, 0, 0), "--shots 0")
    empty = Dataset.from_examples([Example.from_arrays(photo(), boxes=[])], ["kiwi"])
    assert_refused(lambda: drop_empty_classes(empty), "no labelled objects")
