"""Each module's `run(scale)` yields the tables, targets and plots of one section of the page."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

DEFAULT = (
    "machine",
    "minibatch",
    "kmeans",
    "topics",
    "dimensions",
    "spark",
    "p3c",
    "interfaces",
    "flink",
    "kafka",
    "formats",
    "rows",
    "workers",
    "memory",
    "startup",
    "sizing",
    "rphash_paper",
    "outliers",
    "redundancy",
    "bow",
)
# These are slow, and either need other data or do not change with tuning.
ON_REQUEST = ("sparse", "rphash_quality", "grid", "stress", "tables", "soak")


class Scale(NamedTuple):
    """Full size, or just enough to show that a section works."""

    quick: bool

    def rows(self, full: int) -> int:
        return min(full, max(5000, full // 100)) if self.quick else full

    def few(self, cases: Sequence[Item]) -> Sequence[Item]:
        return cases[-2:] if self.quick else cases
