"""How detectors size their inputs. Importing this does not import JAX."""

from typing import Any, TypeVar

from eninst_jax.records import Size

Whole = TypeVar("Whole", bound=Any)

# A ResNet's coarsest stride. An image's *extent* is its size rounded up to a multiple of this.
ALIGNMENT = 32


def round_up(value: Whole, multiple: int) -> Whole:
    return -(-value // multiple) * multiple


def scaled_size(size: Size, short_side: int, long_side: int) -> Size:
    """The size with this short side, or a smaller one if the long side would pass its limit. Halves round up."""
    scale = min(short_side / min(size), long_side / max(size))
    return max(int(size[0] * scale + 0.5), 1), max(int(size[1] * scale + 0.5), 1)
