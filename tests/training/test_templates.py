"""The job templates, with stand-ins for every program that they call. The stand-ins only record their arguments."""

import os
import subprocess

import pytest

from eninst_jax.cli.train import _parser
from eninst_jax.training.config import load_recipe
from tests.training.processes import ROOT

FLAGS = ["--config", "smoke_instance", "--workdir", "a b/$(touch x)'; *", "--config.training.seed=2"]


def run_template(name, folder, programs, *arguments, **environment):
    for program, body in programs.items():
        path = folder / program
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f'#!/bin/bash\nprintf "%s\\n" "$@" >> {path.name}.txt\n{body}\n')
        path.chmod(0o755)
    environment["PATH"] = f"{folder}:{os.defpath}"
    return subprocess.run(["bash", ROOT / "launch" / name, *arguments], cwd=folder, env=environment).returncode


def check_training_command(recorded, workers):
    words = recorded.read_text().splitlines()
    flags, overrides = _parser().parse_known_args(words[words.index("launch.train") + 1 :])
    training = load_recipe(flags.config, overrides).training
    assert (flags.detect_cluster, flags.workdir, training.seed, training.workers) == (True, FLAGS[3], 2, workers)


@pytest.mark.parametrize("status", [0, 2, 143])
def test_slurm_queues_again_only_after_a_saved_stop(tmp_path, status):
    programs = {"srun": f"echo $JAX_LOCAL_DEVICE_IDS > gpus.txt; exit {status}", "scontrol": ""}
    slurm = {"SLURM_JOB_ID": "7", "SLURM_GPUS_ON_NODE": "4", "SLURM_CPUS_PER_TASK": "12"}
    assert run_template("slurm.sbatch", tmp_path, programs, *FLAGS, **slurm) == status
    check_training_command(tmp_path / "srun.txt", workers=6)
    assert (tmp_path / "gpus.txt").read_text() == "0,1,2,3\n"
    assert [path.read_text() for path in tmp_path.glob("scontrol.txt")] == ["requeue\n7\n"] * (status == 143)


def test_cloud_tpu_passes_flags_through_the_remote_shell_intact(tmp_path):
    remote_shell = 'last=${@: -1}; if [[ $last == --command=* ]]; then eval "${last#--command=}"; wait; fi'
    programs = {"gcloud": remote_shell, "python3": "", "eninst-env/bin/python": ""}
    assert run_template("cloud_tpu.sh", tmp_path, programs, "pod", "zone", "dist/our wheel.whl", *FLAGS) == 0
    check_training_command(tmp_path / "python.txt", workers=16)
    assert "./our wheel.whl[tpu]" in (tmp_path / "python3.txt").read_text().splitlines()
    assert not (tmp_path / "x").exists()
