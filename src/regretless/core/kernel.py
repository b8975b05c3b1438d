"""The decorator that compiles hot loops, and caches them safely."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.experimental import structref

from regretless.core.kernel_cache import KernelCache
from regretless.core.kernel_compiler import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered so that they vectorise. NaN, which marks a missing value, is kept.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}


def kernel(function: Function, **options: Any) -> Function:
    """Compile `function` on first use, and keep the machine code on disk."""
    # The cache goes by name. One that covers all that is inlined is never stale after an edit.
    inlined = [_source(function.__module__), _source(__name__), _source(Kernel.__module__)]
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        if hasattr(value, "py_func"):
            inlined.append(cast(Any, value).py_func.__qualname__.encode())
        elif isinstance(value, int | float):
            inlined.append(repr(value).encode())
    function.__qualname__ += "_" + hashlib.sha256(b"\0".join(inlined)).hexdigest()[:12]
    return cast(Function, Kernel(function, _OPTIONS | options, KernelCache(function.__qualname__)))


def inline_kernel(function: Function) -> Function:
    """A kernel that is copied into its callers, which saves counting references to its arrays."""
    return kernel(function, forceinline=True)


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


@structref.register
class _HeldType(numba.types.StructRef):  # type: ignore[misc]
    pass


class _Held(structref.StructRefProxy):  # type: ignore[misc]
    pass


structref.define_proxy(_Held, _HeldType, ["value"])


@kernel
def held(value: Any) -> Any:
    """A tuple of arrays that kernels read as `.value`, with no cost to a call for each array."""
    return _Held(value)
