import json

import pytest

from eninst_jax.cli.train import run
from eninst_jax.training.config import SHIPPED, as_config, as_recipe, load_recipe
from tests.training.processes import TOY


@pytest.fixture(autouse=True)
def leave_this_process_alone(monkeypatch):
    monkeypatch.setattr("eninst_jax.cli.train.prepare_process", lambda: None)


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.py")))
def test_a_shipped_config_is_found_by_name_from_anywhere(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = load_recipe(name)
    assert recipe == load_recipe(f"configs/{name}.py") == as_recipe(as_config(recipe))


def test_overrides_keep_their_types(capsys):
    overrides = ["--config.training.optimizer.drops=(0.5,0.75)", "--config.training.seed", "4", "--config.missing='a'"]
    run([*overrides, "--config.training.optimizer.learning_rate=1", "--config", f"{TOY}:30", "--show"])
    shown = json.loads(capsys.readouterr().out)
    training, optimizer = shown["training"], shown["training"]["optimizer"]
    assert (training["steps"], training["seed"], shown["missing"]) == (30, 4, "a")
    assert (optimizer["drops"], optimizer["learning_rate"]) == ([0.5, 0.75], 1.0)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--config=nowhere.py"], "no such config"),
        ([f"--config={TOY}:many"], "get_config() failed"),
        (["--config.training.step=3"], "Did you mean --config.training.steps?"),
        (["--config.training.steps=0"], "steps is 0, but must be 1 or more"),
        (["--config.training.steps=1000000000000"], "or fewer"),
        (["--config.training.steps=few"], "bad setting"),
        (["--config.training.precision=half"], "config.training.precision"),
        (["--config.training.optimizer.learning_rate=nan"], "learning_rate is nan"),
        (["stray"], "unexpected argument"),
        (["--workdir="], "give --workdir"),
        (["--workdir=ftp://example.invalid/run"], "Mount other stores"),
        (["--processes=2"], "all of --coordinator"),
        (["--coordinator=127.0.0.1", "--processes=2", "--process-id=0"], "HOST:PORT"),
        (["--coordinator=127.0.0.1:1", "--processes=2", "--process-id=2"], "must be below --processes 2"),
        (["--host-timeout=0"], "must be 1 or more"),
        (["--config=smoke_instance", "--config.data=absent.json"], "absent.json"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        run([f"--config={TOY}", "--workdir=run", *flags])
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code == 2 and message in line
    assert not list(tmp_path.iterdir())
