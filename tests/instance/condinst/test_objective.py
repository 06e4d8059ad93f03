import functools

import jax
import numpy as np
import pytest

from eninst_jax.data.detection_samples import detection_sample
from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.instance.condinst.locations import pyramid_locations
from eninst_jax.instance.condinst.network import Network
from eninst_jax.instance.condinst.objective import Supervision, batch_targets, condinst_losses
from eninst_jax.instance.mixup import Mixup
from eninst_jax.records import Placement
from tests.instance.condinst.reference import quick_jit
from tests.instance.condinst.tiny import LAYOUT, tiny_model

BOXES = Supervision(kind="boxes", best_positives=8)


def shapes_batch(canvas=(64, 64), objects=3):
    examples = shapes_dataset(3, (48, 60), 0).examples
    samples = [detection_sample(one, Placement(one.size, canvas), objects=objects, masks=False) for one in examples]
    return {name: np.stack([sample[name] for sample in samples]) for name in samples[0] if name != "name"}


@functools.partial(quick_jit, static_argnames="mixup_at")
def losses(batch, mixup_at=()):
    variables, key = tiny_model().variables, jax.random.key(0)
    return condinst_losses(variables, batch, key, 0, LAYOUT, BOXES, train_norms=True, mixup_at=mixup_at)


def test_more_canvas_and_more_rows_change_no_loss_or_statistic():
    tight, padded = losses(shapes_batch()), losses(shapes_batch((96, 160), objects=11))
    assert all(term > 0.01 for term in tight[0].values())
    jax.tree.map(functools.partial(np.testing.assert_allclose, rtol=1e-4, atol=1e-6), padded, tight)


def test_without_objects_only_the_class_loss_is_left():
    batch = shapes_batch()
    batch["taught"][:] = False
    terms = jax.device_get(losses(batch)[0])
    assert 0 < terms.pop("class") < np.inf and set(map(float, terms.values())) == {0}


def test_an_ignored_object_is_not_background():
    batch = shapes_batch()
    batch["taught"][:], batch["ignored"][:], batch["boxes"][:, 0] = False, True, [0, 0, 64, 64]
    assert losses(batch)[0]["class"] == 0


def test_mixup_blends_the_focal_loss_and_no_other(monkeypatch):
    weight, partners = 0.3, np.array([2, 0, 1])
    monkeypatch.setattr("eninst_jax.instance.condinst.objective.draw_mixup", lambda *_: Mixup(weight, partners))
    batch = shapes_batch()
    mixed, plain = jax.tree.map(float, (losses(batch, mixup_at=(LAYOUT.tower_depth,))[0], losses(batch)[0]))

    @quick_jit
    def logits_and_owners(batch):
        outputs = Network(LAYOUT, 4).apply(tiny_model().variables, batch["image"], batch["content"], batch["extent"])
        return outputs.logits, batch_targets(batch, pyramid_locations((64, 64)), BOXES).instances

    logits, owners = jax.device_get(logits_and_owners(batch))
    truth = np.eye(4, dtype=bool)[np.take_along_axis(batch["labels"], owners, 1)] & (owners >= 0)[..., None]
    # The classifier is linear, so mixing its input mixes its logits.
    p = 1 / (1 + np.exp(-(weight * logits + (1 - weight) * logits[partners]).astype(float)))

    def focal(truth):
        return -np.where(truth, 0.25 * (1 - p) ** 2 * np.log(p), 0.75 * p**2 * np.log(1 - p)).sum()

    expected = (weight * focal(truth) + (1 - weight) * focal(truth[partners])) / truth.sum()
    assert mixed == pytest.approx(plain | {"class": expected}, rel=1e-4)
    assert expected != pytest.approx(plain["class"], rel=1e-3)
