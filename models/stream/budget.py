"""How many bytes a stream may keep, and the open windows' summaries that share them."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.rphash.steps import SketchStep
from subflock.models.steps import PassAccumulator
from subflock.models.stream.keys import Key
from subflock.models.stream.windowing import Windowing

# For one key in one window, wherever it must be one value: Dataflow's limit on a value is 80 MB.
SUMMARY_BYTES = 40_000_000
# For the summaries of all the keys, in all the windows that overlap.
WINDOW_BYTES = 240_000_000
# For the earlier rows that all the keys' trackers remember.
MEMORY_BYTES = 120_000_000


class Budget(NamedTuple):
    """For one summary that leaves its worker: so many bytes, or so many points for each cluster."""

    max_bytes: int = SUMMARY_BYTES
    points_a_cluster: int = 0


# A batch job's elements may be large, so a fit of many wide clusters gives up no quality there.
BATCH_BUDGET = Budget(points_a_cluster=24)


@dataclass
class WindowSummaries:
    """A summary for each open window and key. A window's keys share its budget equally.

    `share` is the part of the stream's budget that this holder has, as one of several shards.
    """

    step: SketchStep[Any]
    windowing: Windowing
    most_bytes: int = SUMMARY_BYTES
    share: float = 1.0
    by_start: dict[int, dict[Key, PassAccumulator]] = field(default_factory=dict)

    def add(self, start: int, key: Key, rows: Block | PassAccumulator) -> None:
        """Takes rows that have been screened, or a summary of some."""
        by_key = self.by_start.setdefault(start, {})
        summary = by_key.setdefault(key, PassAccumulator())
        if isinstance(rows, Block):
            summary.add_screened(self.step, rows)
        else:
            summary.merge(rows)
        summary.shrink(self._allowance(len(by_key)))

    def rebalance(self) -> None:
        """Shrinks the summaries of keys that have had no rows since others came."""
        for by_key in self.by_start.values():
            for summary in by_key.values():
                summary.shrink(self._allowance(len(by_key)))

    def _allowance(self, keys: int) -> int:
        each = WINDOW_BYTES * self.windowing.slide // self.windowing.window // keys
        return int(self.share * min(self.most_bytes, each))


def require_fit(n_clusters: int | None, width: int) -> None:
    """Refuses a stream whose smallest useful summary, three points a cluster, is over one value."""
    if (n_clusters or 0) * width > (most := SUMMARY_BYTES // (3 * 8)):
        raise InputError(
            f"{n_clusters:,} clusters of {width:,} columns are too large for a runner's state; "
            f"ask for at most {most // width:,}, or stream on one machine"
        )
