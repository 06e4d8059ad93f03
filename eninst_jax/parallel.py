"""Divides separate items, such as images to score, among a job's hosts so that each is counted exactly once."""

import itertools
import pickle
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from eninst_jax.errors import UserError

T = TypeVar("T")
_RESULTS_A_ROUND = 16


def is_leader() -> bool:
    """Whether this is the one process that prints and writes for the job."""
    return jax.process_index() == 0


def host_share(items: Sequence[T]) -> list[T]:
    """This host's items: all of them if it is alone, and perhaps none if there are more hosts than items."""
    return [items[index] for index in range(jax.process_index(), len(items), jax.process_count())]


def join_shares(results: Iterable[T]) -> list[T]:
    """From one result for each item of `host_share`, the results for all items, in their order, on every host."""
    shares = from_every_host(list(results))
    return [shares[index % len(shares)][index // len(shares)] for index in range(sum(map(len, shares)))]


def stream_shares(results: Iterable[T], count: int) -> Iterator[T]:
    """As `join_shares`, for `count` items in all, but holding only a few results at a time."""
    if len(counts := set(from_every_host(count))) > 1:
        raise UserError(f"the hosts found {min(counts)} to {max(counts)} images. Give each of them the same data.")
    hosts, own = jax.process_count(), iter(results)
    each = max(_RESULTS_A_ROUND // hosts, 1) if hosts > 1 else 1
    for _ in range(0, count, hosts * each):
        yield from join_shares(itertools.islice(own, each))


def from_every_host(value: T) -> list[T]:
    """Each host's picklable `value`, in the order of the hosts. All of them must call it."""
    if jax.process_count() == 1:
        return [value]
    # As bytes, since JAX would cut 64-bit counts and ids to 32 bits. Unpickling ignores the padding.
    own = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = int(multihost_utils.process_allgather(np.int32(len(own))).max())
    padded = np.pad(own, (0, 2 ** longest.bit_length() - len(own)))  # Each new length compiles.
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
