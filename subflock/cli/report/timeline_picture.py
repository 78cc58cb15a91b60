"""A stream's clusters over time."""

from collections import Counter

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from subflock.cli.report.history import Timeline
from subflock.cli.report.style import GREY, INK, colour, count_rows_on, picture
from subflock.wording import short

_LANES = 24
_STEPS = 600
_MARKERS = {"born": "o", "died": "X", "split": "<", "merged": ">", "surged": "^"}


@picture
def timeline(windows: Timeline) -> Figure:
    """All rows in a stack, and below it a lane for each cluster, where a small one shows too."""
    clusters = _most_notable(windows)
    edges, heights = _steps(windows, clusters)
    lanes_height = 0.3 + 0.24 * len(clusters)
    figure = Figure((10.4, 2.5 + lanes_height), layout="constrained")
    stack, lanes = figure.subplots(2, sharex=True, height_ratios=[2, lanes_height])
    stack.stackplot(edges, heights, colors=[*map(colour, clusters), GREY], step="post", lw=0)
    stack.set(ylabel="rows in a window", xlim=(edges[0], edges[-1] + 0.01 * (edges[-1] - edges[0])))
    count_rows_on(stack)
    for lane, (cluster, sizes) in enumerate(zip(clusters, heights, strict=False)):
        half = 0.42 * sizes / max(1e-9, sizes.max())
        lanes.fill_between(
            edges, lane - half, lane + half, step="post", color=colour(cluster), lw=0
        )
    _mark_events(lanes, windows, clusters)
    lanes.set(ylim=(max(1, len(clusters)) - 0.4, -0.6), ylabel="cluster")
    lanes.set_yticks(range(len(clusters)), [_name(windows, cluster) for cluster in clusters])
    lanes.xaxis.set(
        major_locator=(dates := AutoDateLocator()), major_formatter=ConciseDateFormatter(dates)
    )
    return figure


def _name(windows: Timeline, cluster: int) -> str:
    keywords = windows.clusters.get(cluster, {}).get("keywords", [])
    return f"{short(', '.join(keywords[:2]))} {cluster}".strip()


def _most_notable(windows: Timeline) -> list[int]:
    """Half the lanes go to the clusters with the latest events, and the rest to the largest."""
    totals = Counter[int]()
    for sizes in windows.sizes:
        totals.update(sizes)
    eventful = list(dict.fromkeys(event["cluster"] for event in reversed(windows.events)))
    ranked = eventful[: _LANES // 2] + [cluster for cluster, _ in totals.most_common()]
    return sorted(list(dict.fromkeys(ranked))[:_LANES])


def _steps(windows: Timeline, clusters: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Times, and from each the mean rows in a window: for each cluster, then for all the rest.

    Windows without rows have no line, and count as zero.
    """
    ends = np.array([end.timestamp() for end in windows.ends])
    slide = np.diff(np.unique(ends)).min(initial=windows.length.total_seconds())
    slots = np.round((ends - ends.min()) / slide).astype(np.int64)
    together = -(-(slots.max() + 1) // _STEPS)
    rows = np.array([[sizes.get(cluster, 0) for cluster in clusters] for sizes in windows.sizes])
    rows = np.c_[rows, np.array(windows.used) - rows.sum(axis=1)]
    heights = np.zeros((slots.max() // together + 2, rows.shape[1]))
    np.add.at(heights, slots // together, rows)
    heights[:-1] /= np.minimum(together, slots.max() + 1 - together * np.arange(len(heights) - 1))[
        :, None
    ]
    seconds = slide * (np.minimum(together * np.arange(len(heights)), slots.max() + 1) - 1)
    return date2num(min(windows.ends)) + seconds / 86400, heights.T


def _mark_events(lanes: Axes, windows: Timeline, clusters: list[int]) -> None:
    half = windows.length / 2
    for kind, marker in _MARKERS.items():
        events = [e for e in windows.events if e["type"] == kind and e["cluster"] in clusters]
        if events:
            times = date2num([event["time"] - half for event in events])
            places = [clusters.index(event["cluster"]) for event in events]
            lanes.plot(
                times, places, marker, color=INK, mec="white", ms=8, label=kind, clip_on=False
            )
    if lanes.lines:
        lanes.legend(
            loc="lower right", bbox_to_anchor=(1, 1), ncols=5, borderaxespad=0, handletextpad=0
        )
