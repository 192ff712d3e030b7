"""How kernels are compiled and cached. Nothing else configures numba."""

import ast
import contextlib
import functools
import hashlib
import pickle
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import cgutils, event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.extending import intrinsic, register_jitable

from manipkit.runtime.caches import cache_folders

Record = Any
"""One row of a structured array, whose fields a kernel reads as attributes."""
F = TypeVar("F", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# `_nrt=False` is private, but it is the only switch for the atomic reference counts that numba
# otherwise puts around every array that a loop hands on. It also forbids allocation.
_OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: F) -> F:
    """Compile an entry point: cached on disk, free of the GIL, and unable to allocate."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(F, dispatcher)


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


class _KernelCache(NullCache):  # type: ignore[misc]
    """Keeps each compiled signature of a kernel in one file, behind a checksum.

    numba's own cache runs whatever a damaged file holds, fails the call when it cannot write, and does not notice a
    change to the files that a kernel inlines from. With this one, each of those costs only a compilation.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__name__}"
        # The source is read now, since it may be edited between the import and the first call.
        self._source_digest = _source_digest(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None to have numba compile it."""
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            try:
                content = path.read_bytes()
            except OSError:
                continue
            pickled = content[_CHECKSUM_BYTES:]
            if hashlib.sha256(pickled).digest() == content[:_CHECKSUM_BYTES]:
                return CompileResult._rebuild(context, *pickle.loads(pickled))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write the compiled kernel to the first folder that takes it, if any does."""
        if compiled.library.has_dynamic_globals:  # It holds addresses that only this process can use.
            return
        pickled = serialize.dumps(compiled._reduce())
        for path in self._paths(signature, compiled.codegen):
            with contextlib.suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(hashlib.sha256(pickled).digest() + pickled)
                return

    def _paths(self, signature: Any, codegen: Any) -> Iterator[Path]:
        if not self._source_digest:  # Without the source, a stale kernel could not be told from a fresh one.
            return
        processor = codegen.magic_tuple()
        libraries = (sys.implementation.cache_tag, numba.__version__, np.__version__)
        key = repr((self._source_digest, signature, processor, libraries))
        file_name = f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
        for folder in cache_folders():
            yield folder / "kernels" / file_name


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
