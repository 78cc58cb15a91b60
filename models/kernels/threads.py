"""Spreads work over this machine's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")

CORES: int = numba.config.NUMBA_NUM_THREADS
# Waking a thread costs about as much as this many multiply-adds.
_LEAST_WORK = 4_000_000


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, CORES - 1), thread_name_prefix="subflock")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(task: Callable[..., object], count: int, work: int, *arguments: Any) -> None:
    """Calls `task(start, stop, *arguments)` over `range(count)`; an item is `work` multiply-adds."""
    shares = max(1, min(CORES, count, count * work // _LEAST_WORK))
    own, *others = pairwise(count * share // shares for share in range(shares + 1))
    futures = [_pool().submit(task, *span, *arguments) for span in others]
    task(*own, *arguments)
    for span, future in zip(others, futures, strict=True):
        if future.cancel():  # The pool is busy with another caller's work.
            task(*span, *arguments)
        else:
            future.result()


def run_ahead(tasks: Iterator[Callable[[], Result]]) -> Iterator[Result]:
    """The tasks' results in order. Both they and `tasks` itself run ahead of the consumer."""

    def submit_next() -> Future[Result] | None:
        task = next(tasks, None)
        return pool.submit(task) if task else None

    with ThreadPoolExecutor(CORES) as pool, ThreadPoolExecutor(1) as feeder:
        pending = deque(feeder.submit(submit_next) for _ in range(CORES + 1))
        while future := pending.popleft().result():
            result = future.result()
            pending.append(feeder.submit(submit_next))
            yield result


_blas = cache(ThreadpoolController)
_blas_lock = threading.Lock()
_blas_limit = ExitStack()
_blas_users = 0


@contextmanager
def serial_blas() -> Iterator[None]:
    """Limits BLAS to one thread. Its threads would compete with ours, and their number alters sums."""
    global _blas_users  # noqa: PLW0603 - the limit is the whole process's
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(_blas().limit(limits=1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()
