"""A progress bar for each pass over the input, shown on a terminal once a pass takes a while."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from subflock.io import parts

_STYLE = {"unit": " rows", "unit_scale": True, "delay": 0.5, "leave": False, "disable": None}


@contextmanager
def progress_bars(rows: int | None) -> Iterator[None]:
    bars: list[tqdm] = []

    def advance(count: int) -> None:
        if not count or not bars:
            close()
            bars.append(tqdm(desc=f"pass {len(bars) + 1}", total=rows, **_STYLE))
        bars[-1].update(count)

    def close() -> None:
        if bars:
            bars[-1].close()

    parts.listeners.append(advance)
    try:
        yield
    finally:
        parts.listeners.remove(advance)
        close()
