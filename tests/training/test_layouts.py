"""Both papers' real models, made tiny: the same seed gives the same run on any hosts and devices."""

import json

import jax
import pytest

import eninst_jax as en
from eninst_jax.training.config import load_recipe
from eninst_jax.training.loop import train_recipe
from tests.training.processes import ENINST, TRAIN, assert_same_run, complete

CONFIG = __file__.replace("test_layouts", "tiny")
EIGHT_DEVICES, TWO_HOSTS = {"devices": 8}, {"hosts": 2, "devices": 2}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """Gives a kind's config and its run on one device, after training the model that it starts from."""
    root = tmp_path_factory.mktemp("one-device")

    def run(kind):
        if earlier := {"finetune": "base", "episodic": "objectness"}.get(kind):
            run(earlier)
        config = f"{CONFIG}:{kind},{root}"
        if not (root / kind).exists():
            train_recipe(load_recipe(config), root / kind)
        return config, root / kind

    return run


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        ("base", EIGHT_DEVICES),
        ("objectness", TWO_HOSTS),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("base", TWO_HOSTS),
                ("finetune", EIGHT_DEVICES),
                ("finetune", TWO_HOSTS),
                ("objectness", EIGHT_DEVICES),
                ("episodic", EIGHT_DEVICES),
                ("episodic", TWO_HOSTS),
            ]
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(f"{count}{name}" for name, count in value.items()),
)
def test_training_does_not_depend_on_the_layout(reference, kind, layout, tmp_path):
    config, expected = reference(kind)
    parameters = "sharded" if layout is TWO_HOSTS else "replicated"
    complete(*TRAIN, "--config", config, "--workdir", tmp_path, f"--config.training.parameters={parameters}", **layout)
    assert_same_run(tmp_path, expected, tolerance=1e-4)


def negate_logits(path, leaf):
    return -leaf if "logits" in jax.tree_util.keystr(path) else leaf


@pytest.mark.slow
@pytest.mark.parametrize("task", ["instance", "semantic"])
def test_scores_do_not_depend_on_the_layout(task, tmp_path):
    run, model = tmp_path / "run", tmp_path / "run" / "model"
    if task == "instance":
        complete(*TRAIN, "--config=smoke_instance", "--workdir", run, environment=lambda _: {"XLA_FLAGS": ""})
    else:
        complete(*TRAIN, "--config=smoke_semantic", "--workdir", run, "--config.training.steps=1")
        model = tmp_path / "adapted"
        complete(*ENINST, "adapt", "shapes:8:64:1", "--task=semantic", "--base", run, "--out", model)
        # Barely trained, it sees only background. Negated, its classes compete closely, so any difference would show.
        en.save(jax.tree.map_with_path(negate_logits, en.load(model)), model)
    scores = []
    for number, layout in enumerate([{}, EIGHT_DEVICES, {"hosts": 2}]):
        complete(*ENINST, "evaluate", model, "shapes:11:64:2", "--json", tmp_path / f"{number}.json", **layout)
        scores.append(json.loads((tmp_path / f"{number}.json").read_text()))
    assert scores[0] == scores[1] == scores[2]
    assert scores[0]["counts"]["images"] == 11
    assert (scores[0]["segm"]["AP"] if task == "instance" else scores[0]["mIoU"]) > 1


@pytest.mark.slow
def test_episode_scores_do_not_depend_on_the_layout(shared_data, tmp_path):
    run, data = tmp_path / "run", shared_data / "VOCdevkit/VOC2007/ImageSets/Segmentation/val.txt"
    complete(*TRAIN, "--config=smoke_semantic", "--workdir", run, "--config.training.steps=1")
    en.save(jax.tree.map_with_path(negate_logits, en.load(run)), tmp_path / "model")
    command = ("-m", "launch.evaluate", "--model", tmp_path / "model", "--data", data, "--folds=pascal-0", "--shots=1")
    scores = []
    for number, layout in enumerate([{}, TWO_HOSTS]):
        complete(*command, "--episodes=11", "--json", tmp_path / f"{number}.json", **layout)
        scores.append(json.loads((tmp_path / f"{number}.json").read_text()))
    assert scores[0] == scores[1] and scores[0]["1-shot"]["mIoU"] > 1
