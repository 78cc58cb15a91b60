"""Turns functions into machine code, and says so the one time that it takes a while."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event

Result = TypeVar("Result")


def kernel(function: Callable[..., Result]) -> Callable[..., Result]:
    """Compiles on first use and caches on disk. Sums may be reordered; NaN and Inf keep meaning."""
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled = numba.jit(fastmath={"reassoc", "contract", "nsz"}, **options)(function)
    # With nowhere to write, as in a read-only container, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def frozen(array: np.ndarray) -> np.ndarray:
    """A contiguous read-only view, so that one compiled variant serves writable arrays too."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class _CompileListener(event.Listener):
    """Listens for numba's compile events, to tell the user why the first run is slow."""

    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"].py_func.__module__.startswith("subflock."):
            _announce()

    def on_end(self, compiling: Any) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("subflock").info(
        "Compiling for this processor. Later runs skip this if it can be cached."
    )


event.register("numba:compile", _CompileListener())
