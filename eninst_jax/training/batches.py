"""Which examples each step trains on, and reading this host's share of them ahead of time."""

import contextlib
import dataclasses
import gc
import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator

import grain
import jax
import numpy as np
from jax.sharding import Mesh

from eninst_jax.records import Tree
from eninst_jax.training.job import Job, Training
from eninst_jax.training.packing import PackedSource
from eninst_jax.training.sharding import by_example

_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Plan:
    """The examples of every step, whatever the hosts and devices, so a step's number says where to resume."""

    def __init__(self, job: Job, training: Training) -> None:
        self.streams, self.batch_size = job.streams, training.batch_size
        # Multiples of the golden ratio spread evenly, so any stretch of steps has each stream in proportion.
        draws = (np.arange(training.steps) + training.seed) * _GOLDEN_RATIO % 1
        self.stream_at = np.searchsorted(np.cumsum(job.stream_weights)[:-1] / sum(job.stream_weights), draws, "right")
        self.earlier_batches = np.zeros(training.steps, int)
        for stream in range(len(job.streams)):
            chosen = self.stream_at == stream
            self.earlier_batches[chosen] = np.arange(chosen.sum())

    def example(self, step: int, slot: int) -> Tree:
        return self.streams[self.stream_at[step]][int(self.earlier_batches[step]) * self.batch_size + slot]

    def names(self, step: int) -> list[str]:
        return [str(self.example(step, slot)["name"]) for slot in range(self.batch_size)]


@dataclasses.dataclass(frozen=True)
class _Share:
    """A Grain source of one host's part of each batch."""

    plan: Plan
    steps: range
    slots: list[int]

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Tree:
        examples = [{**self.plan.example(self.steps[index], slot), "name": None} for slot in self.slots]
        batch = jax.tree.map(lambda *leaves: np.stack(leaves), *examples)
        del batch["name"]
        return batch


@contextlib.contextmanager
def read_batches(plan: Plan, training: Training, mesh: Mesh, steps: range) -> Iterator[Iterator[Tree]]:
    """The global batches of `steps`, already on the devices. Entering reads the first, so missing files fail early."""
    by_device = np.arange(training.batch_size).reshape(mesh.size, -1)
    slots = by_device[[device.process_index == jax.process_index() for device in mesh.devices]].ravel().tolist()
    share = _Share(plan, steps, slots)
    with contextlib.ExitStack() as stack:
        if training.workers:
            stack.callback(gc.collect)  # Grain leaves each worker's last batch in a cycle, holding shared memory.
            batches = _in_workers(stack.enter_context(contextlib.closing(PackedSource(share))), training.workers)
        else:
            batches = _in_threads(share, training.threads)
        batches = batches.map(lambda batch: jax.make_array_from_process_local_data(by_example(mesh), batch))
        ahead = iter(grain.experimental.ThreadPrefetchIterDataset(batches, prefetch_buffer_size=1))
        stack.callback(ahead.close)
        yield itertools.chain(iter(list(itertools.islice(ahead, 1))), ahead)


def _in_threads(source: _Share | PackedSource, threads: int) -> grain.IterDataset:
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    return grain.MapDataset.source(source).to_iter_dataset(options)


def _in_workers(source: PackedSource, workers: int) -> grain.IterDataset:
    batches = _in_threads(source, 0).mp_prefetch(grain.MultiprocessingOptions(num_workers=workers), _start_worker)
    # JAX may hold on to what it is given, which would keep Grain's shared memory from being freed.
    return batches.map(lambda batch: jax.tree.map(np.array, batch))


def _start_worker(index: int, count: int) -> None:
    """A worker leaves the accelerators alone, and lives exactly as long as the process that it feeds."""
    jax.config.update("jax_platforms", "cpu")
    # Schedulers signal every process of a job, and the run needs a few more batches to reach its checkpoint.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
