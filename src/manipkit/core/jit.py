"""How kernels are compiled and cached. Nothing else configures numba."""

import ast
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import cgutils, event
from numba.extending import intrinsic, register_jitable

Record = Any
"""One row of a structured array, whose fields a kernel reads as attributes."""
F = TypeVar("F", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_CACHE_ROOT = Path(os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("manipkit"))

# `_nrt=False` is private, but it is the only switch for the atomic reference counts that numba
# otherwise puts around every array that a loop hands on. It also forbids allocation.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: F) -> F:
    """Compile an entry point: cached on disk, free of the GIL, and unable to allocate."""
    # numba notices a change to a kernel's own file, but not to the files that it inlines from.
    users_choice = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE_ROOT / "kernels" / _source_digest(function.__module__))
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = users_choice


def inline(function: F) -> F:
    """A small function that kernels inline. It remains an ordinary Python function too."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


def vectorised(function: F) -> F:
    """Like `inline`, where speed matters more than the last bit. NaN and infinity keep their meaning."""
    return cast(
        F, register_jitable(forceinline=True, fastmath={"contract", "arcp", "nsz", "afn"}, **_OPTIONS)(function)
    )


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(context: Any, destination: Any, source: Any, count: Any) -> Any:
    """`memcpy` between contiguous arrays. A loop would test on every call whether they overlap."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        to, origin = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args, arguments[:2], strict=False)
        )
        cgutils.raw_memcpy(builder, to, origin, arguments[2], 1)

    return numba.void(destination, source, numba.intp), emit


@intrinsic  # type: ignore[untyped-decorator]
def widest(context: Any, count: Any) -> Any:
    """Returns `count`, and has the caller's loops use 512-bit vectors where there are any.

    On Intel, LLVM would stop at 256 bits. llvmlite's own `add` takes only the attributes that it knows.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return arguments[0]

    return numba.intp(numba.intp), emit


def subroutine(function: F) -> F:
    """Like `inline`, for a function too large to repeat at every call."""
    return cast(F, register_jitable(**_OPTIONS)(function))


@functools.cache
def _source_digest(module: str) -> str:
    """A hash of a module's source and of all the manipkit modules that it imports."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    if not path.is_file():
        return ""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for node in ast.parse(source).body:
        if isinstance(node, ast.ImportFrom) and node.module and node.module.startswith("manipkit"):
            for imported in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names)):
                digest.update(_source_digest(imported).encode())
    return digest.hexdigest()[:16]


class _CompileNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause, once. Loading from the cache raises no such event."""

    told = False

    def on_start(self, compilation: Any) -> None:
        if not self.told and compilation.data["dispatcher"].py_func.__module__.startswith("manipkit."):
            self.told = True
            print("manipkit: compiling kernels for this machine (first use only)...", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
