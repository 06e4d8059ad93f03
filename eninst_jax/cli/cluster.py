"""The flags that join several processes into one job, through JAX's distributed runtime."""

import argparse
import contextlib
from collections.abc import Iterator

from eninst_jax.errors import UserError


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
def joined(flags: argparse.Namespace) -> Iterator[None]:
    """Joins the job that the flags describe, if any. Enter it before anything starts a device."""
    options = _options(flags)
    if options is None:
        yield
        return
    import jax
    from jax.experimental import multihost_utils

    try:
        # A host that fails alone waits at the exit for the others, so the same limit must end that wait too.
        jax.distributed.initialize(
            heartbeat_timeout_seconds=flags.host_timeout, shutdown_timeout_seconds=flags.host_timeout, **options
        )
    except ValueError as error:
        raise UserError(f"found no cluster ({error}) Give --coordinator, --processes and --process-id.") from error
    # CPU hosts give up on their first exchange after 30 seconds, so it comes before they drift apart reading data.
    multihost_utils.sync_global_devices("joined")
    yield
    multihost_utils.sync_global_devices("finished")  # Process 0 may still be writing the results.


def _options(flags: argparse.Namespace) -> dict | None:
    given = [value is not None for value in (flags.coordinator, flags.processes, flags.process_id)]
    if flags.host_timeout < 1:
        raise UserError(f"--host-timeout is {flags.host_timeout}, but must be 1 or more.")
    if not any(given):
        return {} if flags.detect_cluster else None
    if not all(given) or flags.detect_cluster:
        raise UserError("give either --detect-cluster, or all of --coordinator, --processes and --process-id.")
    host, _, port = flags.coordinator.rpartition(":")
    if not host or not port.isdigit():
        raise UserError(f"--coordinator {flags.coordinator}: write it as HOST:PORT.")
    if not 0 <= flags.process_id < flags.processes:
        raise UserError(f"--process-id {flags.process_id}: with --processes {flags.processes}, it must be below that.")
    return {
        "coordinator_address": flags.coordinator,
        "num_processes": flags.processes,
        "process_id": flags.process_id,
        # Detection asks cloud metadata servers, and JAX would run it even with the three above.
        "cluster_detection_method": "deactivate",
        # By default JAX listens on every interface, which a job on one machine has no need of.
        "coordinator_bind_address": flags.coordinator if host in ("127.0.0.1", "localhost", "[::1]") else None,
    }
