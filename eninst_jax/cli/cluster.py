"""The flags that join several processes into one job, through JAX's distributed runtime."""

import argparse
import contextlib
import os
from collections.abc import Iterator

from eninst_jax.cli.process import say
from eninst_jax.errors import UserError

_FLAGS = ("detect_cluster", "coordinator", "processes", "process_id", "host_timeout")


def add_cluster_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts", "Give --detect-cluster, or the next three flags, or neither.")
    group.add_argument("--detect-cluster", action="store_true", help="find the hosts of a Slurm, MPI or TPU job")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N", help="how many processes there are")
    group.add_argument("--process-id", type=int, metavar="I", help="which of them this is, from 0")
    group.add_argument(
        "--host-timeout", type=int, default=100, metavar="SECONDS", help="a host silent this long ends the job (100)"
    )


@contextlib.contextmanager
def joined(flags: argparse.Namespace, *, saves_on_sigterm: bool = False) -> Iterator[None]:
    """Takes any cluster flags out of `flags`, and joins the job that they describe. No device may have started."""
    given = {name: vars(flags).pop(name) for name in _FLAGS if name in flags}
    options = _options(**given) if given else None
    if options is None:
        yield
        return
    import jax
    from jax.experimental import multihost_utils

    # This service takes over SIGTERM, so a command that never asks it would not stop.
    jax.config.update("jax_enable_preemption_service", saves_on_sigterm)
    try:
        jax.distributed.initialize(**options)
    except ValueError as error:
        raise UserError(f"found no cluster ({error}) Give --coordinator, --processes and --process-id.") from error
    try:
        # CPU hosts give up on their first exchange after 30 seconds, so it comes before they drift apart.
        multihost_utils.sync_global_devices("joined")
        yield
        multihost_utils.sync_global_devices("finished")  # Process 0 may still be writing the results.
    except jax.errors.JaxRuntimeError as error:
        say(f"the job failed, as it does when another host dies ({error}). See their logs, then run the same command.")
        os._exit(1)  # An ordinary exit would wait for the other hosts.


def _options(
    detect_cluster: bool, coordinator: str | None, processes: int | None, process_id: int | None, host_timeout: int
) -> dict | None:
    if host_timeout < 1:
        raise UserError(f"--host-timeout is {host_timeout}, but must be 1 or more.")
    # A host that fails alone waits at the exit for the others, so the same limit must end that wait too.
    timeouts = {"heartbeat_timeout_seconds": host_timeout, "shutdown_timeout_seconds": host_timeout}
    if coordinator is None and processes is None and process_id is None:
        return timeouts if detect_cluster else None
    if coordinator is None or processes is None or process_id is None or detect_cluster:
        raise UserError("give either --detect-cluster, or all of --coordinator, --processes and --process-id.")
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 2**16):
        raise UserError(f"--coordinator {coordinator}: write it as HOST:PORT.")
    if not 0 <= process_id < processes:
        raise UserError(f"--process-id {process_id}: it counts from 0, and must be below --processes {processes}.")
    return timeouts | {
        "coordinator_address": coordinator,
        "num_processes": processes,
        "process_id": process_id,
        # Detection asks cloud metadata servers, and JAX would run it even with the three above.
        "cluster_detection_method": "deactivate",
        # By default JAX listens on every interface, which a job on one machine has no need of.
        "coordinator_bind_address": coordinator if host in ("127.0.0.1", "localhost", "[::1]") else None,
    }
