"""What a work folder adds to the loop: logs, checkpoints, stopping on SIGTERM, and the saved model."""

import contextlib
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import jax
import orbax.checkpoint as ocp
from etils import epath
from jax.experimental import multihost_utils

from eninst_jax.model import Model
from eninst_jax.records import Tree
from eninst_jax.training import workdir
from eninst_jax.training.job import Training
from eninst_jax.training.logs import Logs
from eninst_jax.training.step import State
from eninst_jax.weights import store


class Preempted(SystemExit):
    """SIGTERM stopped the run after a checkpoint. Uncaught, it exits with the status that SIGTERM would have given."""

    def __init__(self, step: int) -> None:
        super().__init__(128 + signal.SIGTERM)
        self.step = step


class Run:
    def __init__(self, folder: epath.Path, training: Training, manager: ocp.CheckpointManager) -> None:
        self.folder, self.training, self.manager = folder, training, manager
        self.start = manager.latest_step() or 0
        self.logs = Logs(folder, self.start) if jax.process_index() == 0 else None
        self.terminated = False
        self.logged_step, self.logged_at, self.waited = self.start, time.perf_counter(), 0.0

    def restore(self, state: State, frozen: Tree) -> tuple[int, State, Tree]:
        """The latest checkpoint, laid out as the arguments are, whatever hosts and devices wrote it."""
        if not self.start:
            return 0, state, frozen
        named = _by_name(state, frozen)
        restored = self.manager.restore(self.start, args=ocp.args.StandardRestore(named))
        state, frozen = jax.tree.structure((state, frozen)).unflatten(restored[name] for name in named)
        return self.start, state, frozen

    def record(self, step: int, state: State, frozen: Tree, metrics: dict[str, float], waited: float) -> None:
        """Follows every step, on every host. `step` updates are done."""
        last = step == self.training.steps
        stopping = self.terminated or self.manager.reached_preemption(step)
        self.waited += waited
        if self.logs and (step % self.training.log_every == 0 or last):
            self.logs.write(step, metrics | self._speed(step))
        if step % self.training.checkpoint_every == 0 or last or stopping:
            if self.logs:
                self.logs.flush()
            self.manager.save(step, args=ocp.args.StandardSave(_by_name(state, frozen)), force=True)
        if stopping and not last:
            self.manager.wait_until_finished()
            raise Preempted(step)

    def finish(self, model: Model) -> None:
        self.manager.wait_until_finished()
        if jax.process_index() > 0:
            return
        if not workdir.is_remote(self.folder):
            store.save(model, Path(self.folder / workdir.MODEL))
            return
        with tempfile.TemporaryDirectory() as staging:
            store.save(model, Path(staging) / workdir.MODEL)
            workdir.upload(Path(staging), self.folder)

    def _speed(self, step: int) -> dict[str, float]:
        now = time.perf_counter()
        images, seconds = (step - self.logged_step) * self.training.batch_size, now - self.logged_at
        speed = {"images_per_second": images / seconds, "input_wait": self.waited / seconds}
        self.logged_step, self.logged_at, self.waited = step, now, 0.0
        return speed


@contextlib.contextmanager
def open_run(path: str | os.PathLike, training: Training, settings: object) -> Iterator[Run]:
    folder = workdir.resolve(path)
    workdir.check(folder, settings)
    multihost_utils.sync_global_devices("checked")
    if jax.process_index() == 0:
        workdir.claim(folder, settings)
    options = ocp.CheckpointManagerOptions(max_to_keep=training.keep_checkpoints, cleanup_tmp_directories=True)
    with contextlib.ExitStack() as stack:
        manager = stack.enter_context(ocp.CheckpointManager(folder / workdir.CHECKPOINTS, options=options))
        run = Run(folder, training, manager)
        if run.logs:
            stack.callback(run.logs.close)
        # The distributed runtime has its own handler, which makes all hosts agree on a step. Ours would replace it.
        if not jax.distributed.is_initialized() and threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, lambda *_: setattr(run, "terminated", True))
            stack.callback(signal.signal, signal.SIGTERM, previous)
        yield run


def _by_name(state: State, frozen: Tree) -> dict[str, jax.Array]:
    """The stored form, which names no class: "params.head.kernel", "moments.trace.head.kernel", "frozen...."."""
    return {
        prefix + jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for prefix, tree in (("", state), ("frozen.", frozen))
        for path, leaf in jax.tree.leaves_with_path(tree)
    }
