import dataclasses

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from eninst_jax.data.shapes import shapes_dataset
from eninst_jax.data.shots import select_classes
from eninst_jax.errors import UserError
from eninst_jax.instance.condinst.objective import Supervision
from eninst_jax.recipes import condinst_finetune
from eninst_jax.recipes.condinst_finetune import CondInstFinetune, adapt_condinst
from eninst_jax.recipes.condinst_schedules import finetune_training
from eninst_jax.training.loop import train
from eninst_jax.weights import store
from tests.instance.condinst.tiny import tiny_model

SHOTS = select_classes(shapes_dataset(8, 64, 0), ["cross", "disc"])
RECIPE = CondInstFinetune(
    base="tiny",
    data="shapes",
    ncc_noise=3,
    supervision=Supervision(kind="boxes", best_positives=4),
    training=dataclasses.replace(finetune_training(2), batch_size=2),
)


def test_it_trains_the_heads_alone_and_saves_an_ordinary_classifier(tmp_path):
    base = tiny_model()
    store.save(train(RECIPE.job_for(base, SHOTS), RECIPE.training), tmp_path / "model")
    model = jax.device_get(store.load(tmp_path / "model"))
    assert (model.classes, model.base, model.architecture.refine) == (SHOTS.classes, store.identity(base), True)

    before, after = flatten_dict(base.variables), flatten_dict(model.variables)
    moved = {path[1] for path, leaf in before.items() if not np.array_equal(leaf, after[path]) and len(path) > 2}
    assert moved == {"classifier", "class_tower", "box_tower", "box", "centerness", "controller"}
    basis, coefficients = after["ncc", "basis"], after["ncc", "coefficients"]
    assert coefficients.shape == (4 + 3, 2)
    np.testing.assert_array_equal(basis[..., :4], before["params", "classifier", "kernel"])
    np.testing.assert_allclose(after["params", "classifier", "kernel"], basis @ coefficients, atol=1e-6)


def test_the_baseline_has_a_new_plain_classifier_and_no_imr():
    job = dataclasses.replace(RECIPE, ncc=False, mixup=False, refine=False, scale=0.5).job_for(tiny_model(), SHOTS)
    params, stats, frozen = job.init(jax.random.key(0))
    kernel = params["classifier"]["kernel"]
    assert kernel.shape == (3, 3, 8, 2) and kernel.std() == pytest.approx(0.01, rel=0.2)
    model = job.finish(params, stats, frozen)
    assert (model.architecture.refine, model.architecture.short_side, "ncc" in model.variables) == (False, 32, False)


def test_a_new_controller_replaces_the_bases():
    params, _, _ = dataclasses.replace(RECIPE, new_controller=True).job_for(tiny_model(), SHOTS).init(jax.random.key(0))
    assert params["controller"]["kernel"].std() == pytest.approx(0.01, rel=0.05)
    with pytest.raises(UserError, match="the controller is frozen"):
        dataclasses.replace(RECIPE, new_controller=True, trained=("box",))


@pytest.mark.parametrize(
    ("changes", "boundaries"), [({}, (0, 1)), ({"trained": ("controller",)}, (1,)), ({"mixup": False}, ())]
)
def test_where_mixup_acts(monkeypatch, changes, boundaries):
    monkeypatch.setattr(condinst_finetune, "condinst_losses", lambda *_, mixup_at, train_norms: mixup_at)
    job = dataclasses.replace(RECIPE, **changes).job_for(tiny_model(), SHOTS)
    assert job.loss(*job.init(jax.random.key(0)), None, None, 0) == boundaries


def test_adapting_an_adapted_model_is_refused():
    with pytest.raises(UserError, match=r"already fine-tuned.*old and the new classes together"):
        adapt_condinst(tiny_model().replace(base="condinst:0123"), SHOTS, seed=0)
