import dataclasses

import jax
import numpy as np
import pytest

from eninst_jax.data.dataset import Dataset, Example
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.data.shots import draw_shots, select_classes
from eninst_jax.errors import UserError
from eninst_jax.evaluating import evaluate
from eninst_jax.inference import apply
from eninst_jax.predicting import predict
from eninst_jax.recipes.semantic_adapt import adapt_semantic
from tests.semantic.tiny import compact_base

SHOTS, QUERIES = shapes_dataset(8, 96, seed=1), shapes_dataset(12, (80, 120), seed=2)


@pytest.fixture(scope="module")
def base():
    return compact_base()


@pytest.fixture(scope="module")
def model(base):
    return adapt_semantic(base, SHOTS)


def one_support(image, **labels):
    return Dataset.from_examples([Example.from_arrays(image, **labels)], ["thing"])


def test_several_classes_give_one_label_map(model):
    scores = evaluate(model, QUERIES)["per_class"]
    assert list(scores) == ["disc", "square", "triangle", "cross"]
    assert min(scores.values()) > 50


def test_one_shot_finds_an_unseen_class_and_little_where_it_is_absent(base):
    model = adapt_semantic(base, draw_shots(select_classes(SHOTS, ["cross"]), 1, seed=0))
    assert evaluate(model, QUERIES)["mIoU"] > 50
    absent = [
        predict(model, example.read_image()).labels.mean() for example in QUERIES.examples if 3 not in example.labels
    ]
    assert len(absent) > 2 and np.mean(absent) < 0.03


def test_a_rival_class_only_ever_lowers_a_logit_and_not_on_the_classes_own_pixels(base, model):
    example = next(example for example in QUERIES.examples if {0, 3} <= set(example.labels))
    alone = adapt_semantic(base, select_classes(SHOTS, ["cross"]))
    lost = apply(alone, example.read_image()).logits[..., 1] - apply(model, example.read_image()).logits[..., 4]
    labels = example.read_label_map()
    assert lost.min() > -1e-3 and np.median(lost[labels == 4]) < 1e-3 and np.median(lost[labels == 1]) > 5


def test_what_is_stored_does_not_grow_with_the_shots(base, model):
    one_each = adapt_semantic(base, draw_shots(SHOTS, 1, seed=0))
    assert jax.tree.map(np.shape, one_each.variables) == jax.tree.map(np.shape, model.variables)


def test_the_order_of_the_supports_changes_nothing(base, model):
    backwards = adapt_semantic(base, dataclasses.replace(SHOTS, examples=SHOTS.examples[::-1]))
    for name, rows in model.variables["supports"].items():
        np.testing.assert_allclose(backwards.variables["supports"][name], rows, atol=1e-4)


def test_adapting_again_keeps_old_classes_and_replaces_namesakes(base, model):
    first = adapt_semantic(base, select_classes(QUERIES, ["cross", "disc"]))
    second = adapt_semantic(first, select_classes(SHOTS, ["square", "cross"]))
    assert [category.name for category in second.classes] == ["disc", "square", "cross"]
    filters = [each.variables["supports"]["filters"] for each in (first, second, model)]
    np.testing.assert_array_equal(filters[1][0], filters[0][1])
    np.testing.assert_allclose(filters[1][1:], filters[2][[1, 3]], atol=1e-4)


def test_a_support_of_one_pixel_in_a_large_photo_still_picks_its_colour(base):
    cross = next(example for example in SHOTS.examples if 3 in example.labels)
    image = cross.read_image().repeat(12, 0).repeat(12, 1)
    mask = np.zeros((1, *image.shape[:2]), bool)
    box = cross.boxes[list(cross.labels).index(3)]
    mask[0, int(6 * (box[1] + box[3])), int(6 * (box[0] + box[2]))] = True
    model = adapt_semantic(base, one_support(image, masks=mask))
    assert all(np.isfinite(rows).all() for rows in model.variables["supports"].values())
    logits = np.asarray(apply(model, cross.read_image()[None]).logits)[0, ..., 1]
    assert np.isfinite(logits).all()
    assert logits[cross.read_label_map() == 4].mean() > logits[cross.read_label_map() != 4].mean()


def test_a_mask_that_fills_the_photo_gives_finite_supports(base):
    model = adapt_semantic(base, one_support(SHOTS.examples[0].read_image(), masks=np.ones((1, 96, 96))))
    assert all(np.isfinite(rows).all() for rows in model.variables["supports"].values())


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"boxes": [[1, 1, 9, 9]]}, "no masks of thing.*--task instance"),
        ({"boxes": [[1, 1, 9, 9]], "masks": np.zeros((1, 20, 20))}, "image: the mask of object 1 is empty"),
        ({"masks": np.zeros((1, 20, 20))}, "covers no part"),
        ({"masks": np.ones((1, 20, 30))}, r"masks of shape \(1, 20, 30\)"),
    ],
)
def test_bad_supports_are_refused(base, labels, message):
    with pytest.raises(UserError, match=message):
        adapt_semantic(base, one_support(np.zeros((20, 20, 3), np.uint8), **labels))


def test_more_classes_than_a_label_map_holds_are_refused(model):
    many = Dataset.from_examples(SHOTS.examples, [f"class {n}" for n in range(251)])
    with pytest.raises(UserError, match="255 classes"):
        adapt_semantic(model, many)


@pytest.mark.parametrize("changes", [{"comparison": None}, {"objectness": None, "true_objectness": True}])
def test_bases_that_cannot_store_supports_are_refused(base, changes):
    with pytest.raises(UserError, match="--base"):
        adapt_semantic(base.replace(architecture=dataclasses.replace(base.architecture, **changes)), SHOTS)


def test_a_base_model_cannot_predict(base):
    with pytest.raises(UserError, match="no classes yet"):
        predict(base, SHOTS.examples[0].read_image())


def test_transformations_agree(model):
    images = np.stack([example.read_image() for example in QUERIES.examples[:2]])
    logits = lambda images: apply(model, images).logits  # noqa: E731
    expected = np.asarray(logits(images))
    np.testing.assert_allclose(jax.lax.map(jax.vmap(logits), images[None])[0], expected, atol=1e-3)
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 80, 120, 3"), np.uint8)
    exported = jax.export.deserialize(jax.export.export(jax.jit(logits))(shape).serialize())
    np.testing.assert_allclose(exported.call(images), expected, atol=1e-3)
    assert np.mean(expected[0].argmax(-1) == predict(model, images[0]).labels) > 0.995
