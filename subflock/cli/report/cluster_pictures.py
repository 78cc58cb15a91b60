"""Pictures of a model's clusters: their sizes, a map of them, and their rules."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from subflock.cli.report.sample import Sample, ranks_within
from subflock.cli.report.style import FAINT, GREY, colour, count_rows_on, picture
from subflock.models.gaps import filled_from
from subflock.models.kernels.rows import unit_rows
from subflock.models.model import NOISE, Model
from subflock.models.p3c.model import P3CModel
from subflock.models.rphash.model import RPHashModel
from subflock.models.summaries.supports import Interval
from subflock.wording import short

_LABELLED = 40
_MAPPED_ROWS, _FEWEST_MAPPED = 2000, 8
_MAPPED_COLUMNS = 60
_BINS = 40
_ACROSS = 3


@picture
def sizes(model: Model) -> Figure:
    figure = Figure((5, 3.8), layout="constrained")
    order = np.argsort(-model.sizes, kind="stable")
    ids, heights = model.ids[order].tolist(), model.sizes[order].tolist()
    if (noise := model.rows.used - sum(heights)) > 0:
        ids, heights = [*ids, NOISE], [*heights, noise]
    axes = figure.add_subplot(ylabel="rows")
    if len(ids) <= _LABELLED:
        names = ["noise" if cluster == NOISE else str(cluster) for cluster in ids]
        axes.bar(names, heights, color=list(map(colour, ids)))
        axes.tick_params("x", rotation=90 if len(ids) > 16 else 0, length=0)
    else:
        axes.stairs(model.sizes[order], fill=True, color=colour(0))
        axes.set_xlabel("clusters, largest first")
    count_rows_on(axes)
    return figure


@picture
def neighbour_map(model: RPHashModel, sample: Sample) -> Figure:
    """Small clusters get a few rows each, whatever their share."""
    is_owed = ranks_within(sample.labels, sample.draws) < _FEWEST_MAPPED
    shown = sample[np.argsort(sample.draws - is_owed * (len(model.ids) <= 100))[:_MAPPED_ROWS]]
    points = _flattened(model, shown.values)
    figure, has_axes = Figure((5, 3.8)), len(model.columns) == 2
    axes = figure.add_axes((0.15, 0.13, 0.83, 0.85) if has_axes else (0, 0, 1, 1))
    order = np.argsort(shown.labels != NOISE, kind="stable")
    colours = [colour(cluster) for cluster in shown.labels[order]]
    size = float(np.clip(12_000 / len(points), 6, 40))
    axes.scatter(
        points[order, 0],
        points[order, 1],
        s=size,
        c=colours,
        linewidths=0,
        alpha=0.8,
        rasterized=True,
    )
    box = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.8}
    for cluster, _ in Counter(shown.labels[shown.labels != NOISE].tolist()).most_common(_LABELLED):
        x, y = np.median(points[shown.labels == cluster], axis=0)
        axes.text(x, y, str(cluster), ha="center", va="center", weight="bold", bbox=box)
    if has_axes:
        axes.set(xlabel=short(model.columns[0]), ylabel=short(model.columns[1]))
    else:
        axes.set_axis_off()
    return figure


def _flattened(model: RPHashModel, values: np.ndarray) -> np.ndarray:
    """t-SNE (van der Maaten and Hinton, 2008) under the model's own metric."""
    from sklearn.decomposition import PCA  # Slow to load.
    from sklearn.manifold import TSNE

    values = filled_from(values, model.centers, model.units).astype(np.float64)
    if values.shape[1] <= 2:
        return np.c_[values, np.random.default_rng(0).random(len(values))][:, :2]
    values = unit_rows(values) if model.directional else values
    values = (values - values[0]) / (1 if model.units is None else model.units)
    if len(values) < 3 or not values.any():
        return np.zeros((len(values), 2))
    reduced = PCA(min(30, *values.shape), random_state=0).fit_transform(
        values / np.abs(values).max()
    )
    if len(values) < 50:
        return reduced[:, :2]
    perplexity = min(30, len(values) / 5)
    return TSNE(perplexity=perplexity, max_iter=400, angle=0.7, random_state=0).fit_transform(
        reduced / reduced[:, 0].std()
    )


@picture
def column_map(model: P3CModel, sample: Sample | None) -> Figure:
    """A cell is a column's range, with the part that the cluster's rule allows filled in."""
    rules = model.rules[:_LABELLED]
    used = Counter(interval.column for rule in rules for interval in rule.intervals)
    columns = sorted(column for column, _ in used.most_common(_MAPPED_COLUMNS))
    figure = Figure((5, max(3.8, 0.7 + 0.2 * len(columns))), layout="constrained")
    axes = figure.add_subplot(
        xlim=(-0.5, len(rules) - 0.5), ylim=(len(columns) - 0.5, -0.5), xlabel="cluster"
    )
    every = [interval for rule in rules for interval in rule.intervals]
    for place, (cluster, rule) in enumerate(zip(model.ids.tolist(), rules, strict=False)):
        for column, low, high in (i for i in rule.intervals if i.column in columns):
            ends = [end for other in every if other.column == column for end in other[1:]]
            least, most = _extent(sample.values[:, column] if sample else np.empty(0), ends)
            start, width = (low - least) / (most - least), max(0.04, (high - low) / (most - least))
            left, top = place - 0.45, columns.index(column) - 0.35
            axes.add_artist(
                Rectangle((left, top), 0.9, 0.7, color=to_rgba(colour(cluster), 0.18), lw=0)
            )
            axes.add_artist(
                Rectangle(
                    (left + 0.9 * min(start, 0.96), top),
                    0.9 * width,
                    0.7,
                    color=colour(cluster),
                    lw=0,
                )
            )
    axes.set_xticks(range(len(rules)), map(str, model.ids[: len(rules)]))
    axes.set_yticks(range(len(columns)), [short(model.columns[column]) for column in columns])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return figure


@picture
def intervals(
    names: Sequence[str], ranges: Sequence[Interval], sample: Sample, cluster: int
) -> Figure:
    """For each range, the cluster's histogram over that of all the other rows, each to its own peak.

    They share one set of axes, since a set for each would take most of the report's time.
    """
    lines = -(-len(ranges) // _ACROSS)
    figure = Figure((5.4, 0.95 * lines))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _ACROSS), ylim=(-lines, 0))
    axes.set_axis_off()
    is_member = sample.labels == cluster
    for index, (column, low, high) in enumerate(ranges):
        left, floor = index % _ACROSS + 0.04, -(index // _ACROSS) - 0.78
        values = sample.values[:, column].astype(np.float64)
        least, most = _extent(values, [low, high])
        edges = _edges(values, least, most)
        places = left + 0.88 * (np.r_[edges, low, high] - edges[0]) / (edges[-1] - edges[0])
        axes.fill_between(
            places[-2:], floor, floor + 0.55, color=colour(cluster), alpha=0.12, lw=0.8
        )
        for rows, shade, alpha in (~is_member, GREY, 1), (is_member, colour(cluster), 0.8):
            counts = np.histogram(values[rows], edges)[0]
            heights = floor + 0.52 * np.append(counts, 0) / max(1, counts.max())
            axes.fill_between(
                places[:-2], floor, heights, step="post", color=shade, alpha=alpha, lw=0
            )
        axes.text(left, floor + 0.6, short(names[column]), size=8)
        for x, end, side in (left, least, "left"), (left + 0.88, most, "right"):
            axes.text(x, floor - 0.03, number(end), size=7, color=FAINT, ha=side, va="top")
    return figure


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _extent(values: np.ndarray, ends: Sequence[float]) -> tuple[float, float]:
    """Of these ends and nearly all the values, so that one wild value does not squash the rest."""
    known = values[~np.isnan(values)]
    reach = [*ends, *(np.quantile(known, [0.002, 0.998], method="nearest") if len(known) else ())]
    least, most = float(min(reach)), float(max(reach))
    return least, most if most > least else least + max(1, abs(least) * 1e-6)


def _edges(values: np.ndarray, least: float, most: float) -> np.ndarray:
    """Whole numbers get bins of whole widths, which would otherwise look like a comb."""
    if most - least > 1e6 or np.nan_to_num(values % 1).any():
        return np.linspace(least, most, _BINS + 1)
    step = np.ceil((most - least + 1) / _BINS)
    return np.arange(np.floor(least) - 0.5, most + step, step)
