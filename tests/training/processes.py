"""Runs the product's commands as real processes, alone or joined into one job on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import safetensors.numpy

ROOT = Path(__file__).parents[2]
TOY = str(Path(__file__).with_name("toy.py"))
TRAIN = ("-m", "launch.train")
# The `eninst` command, knowing the toy model.
ENINST = ("-c", "import tests.training.toy; from eninst_jax.cli.main import main; main()")
# Only so that a hang fails a test, rather than stalling the suite.
PATIENCE = 900
_QUICK_TO_COMPILE = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_backend_optimization_level=0"}


class Process(subprocess.Popen):
    def __init__(self, arguments, devices, environment):
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115
        environment = os.environ | _QUICK_TO_COMPILE | {"JAX_NUM_CPU_DEVICES": str(devices)} | environment
        command = [sys.executable, *map(str, arguments)]
        super().__init__(command, cwd=ROOT, env=environment, stdout=self.log, stderr=self.log, start_new_session=True)

    @property
    def output(self):
        self.log.seek(0)
        return self.log.read()

    def expect(self, status):
        assert self.wait(PATIENCE) == status, self.output

    def run_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.002)


@contextlib.contextmanager
def job(*arguments, hosts=1, devices=1, environment=lambda host: {}):
    """One process for each host, with `devices` virtual devices. Any that is left running is killed."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = [f"--coordinator=127.0.0.1:{probe.getsockname()[1]}", f"--processes={hosts}"]
    processes = [
        Process([*arguments, *([*cluster, f"--process-id={host}"] if hosts > 1 else [])], devices, environment(host))
        for host in range(hosts)
    ]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.wait()
            process.log.close()


def complete(*arguments, status=0, **layout):
    """Gives each host's output."""
    with job(*arguments, **layout) as processes:
        for process in processes:
            process.expect(status)
        return [process.output for process in processes]


def logged(workdir):
    path = workdir / "metrics.jsonl"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def checkpoints(workdir):
    return sorted(int(path.name) for path in workdir.glob("checkpoints/*") if path.name.isdigit())


def weights(workdir):
    return safetensors.numpy.load_file(workdir / "model" / "weights.safetensors")


def assert_same_run(actual, expected, tolerance=0.0):
    """Every logged loss term and every weight, bit for bit unless there is a tolerance."""
    ours, theirs = logged(actual), logged(expected)
    assert theirs and [row["step"] for row in ours] == [row["step"] for row in theirs]
    for name in theirs[0].keys() - {"images_per_second", "input_wait"}:
        series = ([row[name] for row in rows] for rows in (ours, theirs))
        # The gradient jumps where rounding tips a ReLU over, though the loss does not.
        relative = 10 * tolerance if name == "gradient_norm" else tolerance
        np.testing.assert_allclose(*series, rtol=relative, atol=tolerance / 100, err_msg=name)
    ours, theirs = weights(actual), weights(expected)
    assert ours.keys() == theirs.keys()
    for name in theirs:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=tolerance, atol=tolerance / 10, err_msg=name)
