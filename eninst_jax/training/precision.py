"""bfloat16 compute with float32 parameters, for any Linen network."""

import contextlib
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp


def computing_in(precision: str) -> contextlib.AbstractContextManager:
    """Under "bfloat16", every `nn.Conv` and `nn.Dense` traced inside multiplies in bfloat16 and returns float32.

    Normalization, resizing and losses so keep full precision, and a network needs no setting of its own.
    """
    return nn.intercept_methods(_in_bfloat16) if precision == "bfloat16" else contextlib.nullcontext()


def _in_bfloat16(method: Callable, args: tuple, kwargs: dict, context: nn.module.InterceptorContext) -> Any:
    if context.method_name != "__call__" or not isinstance(context.module, (nn.Conv, nn.Dense)):
        return method(*args, **kwargs)
    # A module is frozen, but this one is the copy that `apply` made for this trace.
    object.__setattr__(context.module, "dtype", jnp.bfloat16)
    return method(*args, **kwargs).astype(jnp.float32)
