"""Divides separate items, such as images to score, among a job's hosts so that each is counted exactly once."""

import pickle
from collections.abc import Iterable, Sequence
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")


def host_share(items: Sequence[T]) -> list[T]:
    """This host's items: all of them if it is alone, and perhaps none if there are more hosts than items."""
    return [items[index] for index in range(jax.process_index(), len(items), jax.process_count())]


def join_shares(results: Iterable[T]) -> list[T]:
    """From one result for each item of `host_share`, the results for all items, in their order, on every host."""
    shares = from_every_host(list(results))
    return [shares[index % len(shares)][index // len(shares)] for index in range(sum(map(len, shares)))]


def from_every_host(value: T) -> list[T]:
    """Each host's picklable `value`, in the order of the hosts. All of them must call it."""
    if jax.process_count() == 1:
        return [value]
    # As bytes, since JAX would cut 64-bit counts and ids to 32 bits. Unpickling ignores the padding.
    own = np.frombuffer(pickle.dumps(value), np.uint8)
    longest = multihost_utils.process_allgather(np.int32(len(own))).max()
    padded = np.pad(own, (0, longest - len(own)))
    return [pickle.loads(row.tobytes()) for row in multihost_utils.process_allgather(padded)]
