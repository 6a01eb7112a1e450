"""The compilation decorators of all kernels, and a notification of cache misses."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from numba import config, njit
from numba.core.event import Event, Listener, install_listener

from cs_image._util.processor import HAS_AVX512

# Compiled code has Numba's types, which a static type checker cannot follow.
CompiledFunction = Callable[..., Any]

# "nnan" and "ninf" are omitted: a NaN must propagate to the solver loop, which reports divergence.
_FAST_MATH_FLAGS = {"contract", "reassoc", "arcp", "nsz"}
_JIT_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH_FLAGS,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _compute_build_digest() -> str:
    """Return a digest of everything that determines the machine code of a kernel.

    Numba's cache tracks only the file that defines a kernel, and not the functions that it inlines.
    """
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    toolchain = llvmlite.__version__, np.__version__, HAS_AVX512, vars(config)["BOUNDSCHECK"]
    return hashlib.sha256(repr((sources, toolchain)).encode()).hexdigest()[:12]


_BUILD_DIGEST = _compute_build_digest()


def jit_kernel(function: CompiledFunction) -> CompiledFunction:
    """Compile `function` on first use, cache it on disk, and run it without the GIL."""
    function.__qualname__ += f"_{_BUILD_DIGEST}"  # Numba names the cache files after this.
    try:
        return njit(function, cache=True, nogil=True, **_JIT_OPTIONS)
    except RuntimeError:  # Neither the installation nor the home directory is writable.
        return njit(function, nogil=True, **_JIT_OPTIONS)


def jit_inline(function: CompiledFunction) -> CompiledFunction:
    """Compile `function` for inlining into kernels.

    It must not allocate, because reference counting is disabled for it.
    """
    options: dict[str, Any] = {
        **_JIT_OPTIONS,
        "no_cpython_wrapper": True,
        "_nrt": False,
        "forceinline": True,
    }
    return njit(function, **options)


class _FirstCompileListener(Listener):
    """Calls `callback` at the start of the first compilation only."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._pending_callbacks = [callback]

    def on_start(self, event: Event) -> None:
        if self._pending_callbacks:
            callback = self._pending_callbacks.pop()
            callback()

    def on_end(self, event: Event) -> None:
        pass


def notify_on_first_compile(callback: Callable[[], None]) -> AbstractContextManager[object]:
    """Return a context in which the first kernel that is not in the cache triggers `callback`."""
    return install_listener("numba:compile", _FirstCompileListener(callback))
