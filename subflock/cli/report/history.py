"""What a stream's folder says about each window, and about the rows that it could not use."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

import orjson

from subflock.io.folder import ResultFolder
from subflock.io.formats.files import open_raw, wrap_read_errors
from subflock.io.lines import count_reason


@dataclass
class Timeline:
    """One key's windows. `sizes` has, for each window, the rows in each cluster."""

    length: timedelta = timedelta()  # Of a window.
    ends: list[datetime] = field(default_factory=list)
    used: list[int] = field(default_factory=list)
    sizes: list[dict[int, int]] = field(default_factory=list)
    events: list[dict[str, Any]] = field(default_factory=list)
    # Each cluster as its last window with rows described it, but with the size of all its windows.
    clusters: dict[int, dict[str, Any]] = field(default_factory=dict)

    def add(self, window: dict[str, Any]) -> None:
        self.ends.append(datetime.fromisoformat(window["end"]))
        self.length = self.ends[-1] - datetime.fromisoformat(window["start"])
        if any(self.sizes):  # The first clusters are all born, which is no news.
            self.events += [event | {"time": self.ends[-1]} for event in window["events"]]
        self.used.append(window["rows"]["used"])
        self.sizes.append({cluster["id"]: cluster["size"] for cluster in window["clusters"]})
        for cluster in (cluster for cluster in window["clusters"] if cluster["size"]):
            size = cluster["size"] + self.clusters.get(cluster["id"], {}).get("size", 0)
            self.clusters[cluster["id"]] = cluster | {
                "size": size,
                "key": window["key"],
                "center": None,
            }


def read_timelines(folder: ResultFolder) -> tuple[dict[str | None, Timeline], Counter[str]]:
    """By key, busiest first; and the account of all the rows."""
    timelines: dict[str | None, Timeline] = defaultdict(Timeline)
    rows = Counter[str]()
    for name in folder.shards("windows"):
        with wrap_read_errors(folder.file(name)):
            for window in _lines(folder.file(name)):
                timelines[window["key"]].add(window)
                rows.update(window["rows"])
    return dict(sorted(timelines.items(), key=lambda pair: -sum(pair[1].used))), rows


def read_reasons(folder: ResultFolder) -> dict[str, int]:
    reasons = Counter[str]()
    for name in folder.shards("rejects"):
        with wrap_read_errors(folder.file(name)):
            for reject in _lines(folder.file(name)):
                count_reason(reasons, reject["reason"])
    return dict(reasons.most_common())


def _lines(path: str) -> Iterator[dict[str, Any]]:
    with open_raw(path) as file:
        yield from map(orjson.loads, file)
