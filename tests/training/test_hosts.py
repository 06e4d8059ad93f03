"""Real processes, joined by `jax.distributed` on loopback."""

import signal

import pytest

from eninst_jax.training.batches import Plan
from eninst_jax.training.loop import train_recipe
from tests.training.processes import TOY, TRAIN, assert_same_run, checkpoints, complete, job, logged
from tests.training.toy import with_training

LONG = with_training(steps=200, checkpoint_every=200)


def test_two_sharded_hosts_stop_together_and_one_goes_on_with_the_next_example(tmp_path, monkeypatch):
    run, traces = tmp_path / "run", [tmp_path / name for name in ("host0", "host1", "alone")]
    for trace in traces:
        trace.mkdir()
    flags = ("--config", f"{TOY}:200", "--config.training.checkpoint_every=200", "--config.training.parameters=sharded")
    with job(
        *TRAIN, *flags, "--workdir", run, hosts=2, devices=4, environment=lambda host: {"TOY_TRACE": str(traces[host])}
    ) as hosts:
        hosts[0].run_until(lambda: len(logged(run)) >= 5)
        hosts[1].send_signal(signal.SIGTERM)
        for host in hosts:
            host.expect(143)
    (stopped,) = checkpoints(run)
    train_recipe(LONG, tmp_path / "whole")
    monkeypatch.setenv("TOY_TRACE", str(traces[2]))
    train_recipe(LONG, run)
    monkeypatch.delenv("TOY_TRACE")

    first, second, alone = ({path.name for path in trace.iterdir()} for trace in traces)
    names = list(map(Plan(LONG.job(), LONG.training).names, range(200)))
    assert first >= {name for batch in names[:stopped] for name in batch[:4]}
    assert second >= {name for batch in names[:stopped] for name in batch[4:]}
    assert not first & second
    assert alone == {name for batch in names[stopped:] for name in batch}
    assert_same_run(run, tmp_path / "whole", tolerance=1e-4)


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        pytest.param(1, signal.SIGKILL, id="killed"),
        pytest.param(0, signal.SIGKILL, id="leader-killed", marks=pytest.mark.slow),
        pytest.param(1, signal.SIGSTOP, id="frozen", marks=pytest.mark.slow),
    ],
)
def test_a_dead_host_ends_the_job(tmp_path, victim, number):
    flags = ("--config", f"{TOY}:1000000", "--config.training.checkpoint_every=1000000", "--host-timeout=10")
    with job(*TRAIN, *flags, "--workdir", tmp_path, hosts=2) as hosts:
        hosts[0].run_until(lambda: logged(tmp_path))
        hosts[victim].send_signal(number)
        survivor = hosts[1 - victim]
        assert survivor.wait(120) != 0
        assert "another host dies" in survivor.output or "another task died" in survivor.output


@pytest.mark.slow
def test_a_host_that_fails_alone_says_why_and_ends_the_job(tmp_path):
    flags = ("--config", TOY, "--config.missing='4-30'", "--host-timeout=10")
    with job(*TRAIN, *flags, "--workdir", tmp_path, hosts=2) as hosts:
        assert all(host.wait(200) for host in hosts)
        assert ["4-30: no such file" in host.output for host in hosts] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("'--workdir=%s/' + host", "the hosts don't share this folder"),
        ("'--workdir=%s', '--config.training.seed=' + host", "the hosts were given different configs"),
        ("'--workdir=%s', '--config.poisoned=4-29'", "at step 5: error is nan"),
    ],
)
def test_every_host_gives_the_same_refusal(tmp_path, flags, message):
    script = (
        "import sys; from eninst_jax.cli.train import run; from eninst_jax.training import workdir;"
        f"workdir.SHARING_SECONDS = 3; host = sys.argv[-1][-1]; run([*sys.argv[1:], {flags % tmp_path}])"
    )
    for output in complete("-c", script, "--config", TOY, hosts=2, status=2):
        assert message in output and "Traceback" not in output
