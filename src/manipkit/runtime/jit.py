"""The decorators that compile functions with numba. Nothing else in manipkit configures numba.

| Decorator | Use it for |
|---|---|
| `kernel` | An entry point that Python calls |
| `inline` | A small helper of kernels |
| `inline_fastmath` | A small helper in a SIMD loop, whose last bits do not matter |
| `subroutine` | A helper that is too large to repeat wherever it is called |

Compiled code cannot allocate, so the caller passes in the outputs and any scratch arrays.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

from manipkit.runtime.kernel_cache import KernelCache

Record = Any
"""One row of a structured array, whose fields a kernel reads as attributes."""

float32: Any = np.float32
uint32: Any = np.uint32
"""NumPy's types, declared so that mypy accepts their values wherever a kernel declares a `float` or an `int`.

A float32 keeps arithmetic in single precision. An unsigned index spares numba's test for a negative one.
"""

F = TypeVar("F", bound=Callable[..., Any])

# `_nrt=False` is private, but it is the only switch for the atomic reference counts that numba
# otherwise puts around every array that a loop hands on. It also forbids allocation.
_OPTIONS = {"error_model": "numpy", "_nrt": False}

# LLVM may fuse a multiply and an add, multiply by a reciprocal, ignore the sign of zero, and approximate functions.
_FASTMATH_FLAGS = {"contract", "arcp", "nsz", "afn"}


def kernel(function: F) -> F:
    """Compile an entry point, which is cached on disk and releases the GIL while it runs."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)


def inline(function: F) -> F:
    """Let kernels call a small function, and inline it there. Python code can still call it, uncompiled."""
    decorate = register_jitable(forceinline=True, **_OPTIONS)
    return cast(F, decorate(function))


def inline_fastmath(function: F) -> F:
    """Inline a function into kernels, and let LLVM trade its last bits for speed. NaN and infinity still work."""
    decorate = register_jitable(forceinline=True, fastmath=_FASTMATH_FLAGS, **_OPTIONS)
    return cast(F, decorate(function))


def subroutine(function: F) -> F:
    """Let kernels call a function without forcing it inline. Python code can still call it, uncompiled."""
    decorate = register_jitable(**_OPTIONS)
    return cast(F, decorate(function))


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(typing_context: Any, destination: Any, source: Any, count: Any) -> Any:
    """Copy `count` bytes between two contiguous arrays that do not overlap, with `memcpy`.

    A kernel calls it as `copy_bytes(destination, source, count)`. A plain loop is slower, because it tests on every
    call whether the arrays overlap.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        destination_type, source_type, _ = signature.args
        destination_value, source_value, count_value = arguments
        destination_array = context.make_array(destination_type)(context, builder, destination_value)
        source_array = context.make_array(source_type)(context, builder, source_value)
        cgutils.raw_memcpy(builder, destination_array.data, source_array.data, count_value, itemsize=1)

    return numba.void(destination, source, numba.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def use_wide_vectors(typing_context: Any, count: Any) -> Any:
    """Return `count` unchanged, and make the calling function's loops use 512-bit vectors if the CPU has them.

    A kernel calls it in a loop's header, as `range(use_wide_vectors(count))`. Without it, LLVM stops at 256 bits
    on Intel CPUs.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prefer_wide_vectors(builder.function)
        (count_value,) = arguments
        return count_value

    return numba.intp(numba.intp), emit


def prefer_wide_vectors(function: Any) -> None:
    """Let an LLVM function use 512-bit vectors if the CPU has them."""
    # llvmlite's own `add` accepts only the attributes that it knows.
    set.add(function.attributes, '"prefer-vector-width"="512"')


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Tells the user, once, that the pause is due to compilation. Loading from the cache raises no such event."""

    has_printed = False

    def on_start(self, compilation: Any) -> None:
        if self.has_printed:
            return
        function = compilation.data["dispatcher"].py_func
        if function.__module__.startswith("manipkit."):
            self.has_printed = True
            print("manipkit: compiling kernels for this machine (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
