"""What a work folder adds to the loop: logs, checkpoints, stopping on SIGTERM, and the saved model."""

import contextlib
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import msgspec
from etils import epath
from jax.experimental import multihost_utils
from tqdm import tqdm

from eninst_jax.errors import UserError
from eninst_jax.model import Model
from eninst_jax.parallel import from_every_host, is_leader
from eninst_jax.records import Tree
from eninst_jax.training import workdir
from eninst_jax.training.checkpoints import Checkpoints
from eninst_jax.training.job import Training
from eninst_jax.training.logs import Logs
from eninst_jax.training.step import State
from eninst_jax.weights import store


class Run:
    """Every host calls each method at the same point. Only process 0 has `logs`."""

    def __init__(self, folder: epath.Path, training: Training, checkpoints: Checkpoints, logs: Logs | None) -> None:
        self.folder, self.training, self.checkpoints, self.logs = folder, training, checkpoints, logs
        # The number of updates that earlier attempts left.
        self.start = checkpoints.latest()
        self.terminated = False

    def restore(self, state: State, frozen: Tree) -> tuple[State, Tree]:
        if self.start:
            state, frozen = self.checkpoints.restore(self.start, state, frozen)
            _say(f"Resuming from step {self.start}.")
        self.logged_step, self.logged_at, self.waited = self.start, time.perf_counter(), 0.0
        return state, frozen

    def record(self, step: int, state: State, frozen: Tree, metrics: dict[str, float], waited: float) -> None:
        """Follows each update. After SIGTERM it saves, then raises `SystemExit` with that signal's usual status."""
        last = step == self.training.steps
        stopping = self.terminated or multihost_utils.reached_preemption_sync_point(step)
        saving = step % self.training.checkpoint_every == 0 or last or stopping
        self.waited += waited
        if self.logs:
            with workdir.writing(self.folder):
                if step % self.training.log_every == 0 or last:
                    self.logs.write(step, metrics | self._speed(step))
                if saving:
                    self.logs.publish()
        if saving:
            self.checkpoints.save(step, state, frozen)
        if stopping and not last:
            self.checkpoints.wait()
            _say(f"Stopped by SIGTERM, with step {step} saved. The same command goes on from there.")
            sys.exit(128 + signal.SIGTERM)

    def finish(self, model: Model) -> None:
        self.checkpoints.wait()
        if not is_leader():
            return
        with workdir.writing(self.folder):
            if workdir.is_remote(self.folder):
                with tempfile.TemporaryDirectory() as staging:
                    store.save(model, Path(staging) / workdir.MODEL)
                    workdir.upload(Path(staging), self.folder)
            else:
                store.save(model, Path(self.folder / workdir.MODEL))
        _say(f"The model is in {self.folder / workdir.MODEL}.")

    def _speed(self, step: int) -> dict[str, float]:
        now = time.perf_counter()
        images, seconds = (step - self.logged_step) * self.training.batch_size, now - self.logged_at
        speed = {"images_per_second": images / seconds, "input_wait": self.waited / seconds}
        self.logged_step, self.logged_at, self.waited = step, now, 0.0
        return speed


@contextlib.contextmanager
def open_run(path: str | os.PathLike, training: Training, settings: object) -> Iterator[Run]:
    folder, leading = workdir.resolve(path), is_leader()
    workdir.check(folder, settings)
    # This also keeps process 0 from writing until every host has looked.
    if len(set(from_every_host(msgspec.json.encode(settings)))) > 1:
        raise UserError("the hosts were given different configs. Run the same command, on the same code, on each.")
    with contextlib.ExitStack() as stack:
        with workdir.writing(folder):
            if leading:
                stack.enter_context(workdir.claimed(folder, settings))
            if not all(from_every_host(workdir.is_claimed(folder))):
                raise UserError(f"{folder}: the hosts don't share this folder. Give one on a shared disk, or gs://.")
            checkpoints = Checkpoints(folder / workdir.CHECKPOINTS, training.keep_checkpoints)
            stack.callback(checkpoints.close)
            logs = Logs(folder, checkpoints.latest()) if leading else None
        if logs:
            stack.callback(workdir.writing(folder)(logs.close))
        run = Run(folder, training, checkpoints, logs)
        # The distributed runtime has its own handler, which makes all hosts agree on a step. Ours would replace it.
        if not jax.distributed.is_initialized() and threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: setattr(run, "terminated", True))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield run


def _say(message: str) -> None:
    if is_leader():
        tqdm.write(message, file=sys.stderr)
