"""What the page says about each cluster."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from subflock.cli.report import cluster_pictures
from subflock.cli.report.cluster_pictures import number
from subflock.cli.report.sample import Sample
from subflock.models.model import Model, is_positional
from subflock.models.rphash.model import RPHashModel
from subflock.models.summaries.supports import Interval

MOST_CARDS = 200
_DRAWN_CARDS = 40
_LEAST_MEMBERS = 10
_TRAITS_DRAWN = 3
# Past this many nameless columns, a single one means nothing to anybody.
_WIDEST_TABLE = 128

Clause = tuple[str, str, str]  # A column, what its values are, and a remark.


@dataclass
class Card:
    id: int
    size: int
    key: str | None
    keywords: list[str] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    measures: str = ""
    clauses: list[Clause] = field(default_factory=list)
    asides: list[Clause] = field(default_factory=list)  # About columns that were not clustered.
    picture: str | None = None
    typical: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_wordy(self) -> bool:
        return sum(2 + max(map(len, [name, *cells])) for name, cells in self.typical.items()) > 72


def largest(clusters: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(clusters, key=lambda cluster: -cluster["size"])[:MOST_CARDS]


def cards(
    model: Model, clusters: list[dict[str, Any]], sample: Sample | None, *, is_stream: bool
) -> list[Card]:
    """`clusters` are as in `clusters.json`. A stream's model is only its last, and so no guide to
    the whole of its sample.
    """
    found: list[Card] = []
    places = {name: place for place, name in enumerate(model.columns)}
    fair = sample.fair() if sample and not is_stream else None
    for cluster in clusters:
        card = Card(cluster["id"], cluster["size"], cluster.get("key"))
        ranges = _state_rule(card, cluster) if "rule" in cluster else _state_traits(card, cluster)
        intervals = [Interval(places[name], *ranges[name]) for name in ranges if name in places]
        if cluster.get("examples"):
            card.keywords, card.examples = cluster["keywords"], cluster["examples"]
        elif isinstance(model, RPHashModel):
            card.typical = _typical_rows(model, cluster, sample, intervals, by_id=is_stream)
            if len(card.typical) < 2 and is_positional(model.columns):
                card.clauses = _odd_columns(model, card.id)
        if fair:
            card.asides = _common_words(fair, card.id)
            if intervals and len(found) < _DRAWN_CARDS:
                card.picture = cluster_pictures.intervals(model.columns, intervals, fair, card.id)
        found.append(card)
    return found


def _state_rule(card: Card, cluster: dict[str, Any]) -> dict[str, list[float]]:
    card.measures = f"precision {cluster['precision']:.0%}, coverage {cluster['coverage']:.0%}"
    card.clauses = [
        (name, _range(*(f"{end:,.15g}" for end in ends)), "or empty" * cluster["allows_gaps"])
        for name, ends in cluster["intervals"].items()
    ]
    return cluster["intervals"]


def _state_traits(card: Card, cluster: dict[str, Any]) -> dict[str, list[float]]:
    card.measures = f"radius {number(cluster['radius'])}"
    traits = cluster.get("traits", [])
    card.clauses = [
        (
            trait["column"],
            _range(*map(number, trait["range"])),
            f"like {trait['others']:.0%} of other rows",
        )
        for trait in traits
    ]
    return {trait["column"]: trait["range"] for trait in traits[:_TRAITS_DRAWN]}


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _odd_columns(model: RPHashModel, cluster: int) -> list[Clause]:
    """Where a cluster in nameless columns is furthest from the others."""
    if len(model.ids) < 2 or cluster not in model.ids or len(model.columns) > _WIDEST_TABLE:
        return []
    middle = np.average(model.centers, axis=0, weights=model.sizes + 1e-9)
    center = model.centers[model.ids == cluster][0]
    offsets = np.abs(center - middle) / (1 if model.units is None else model.units)
    return [
        (model.columns[at], f"around {number(center[at])}", f"against {number(middle[at])} overall")
        for at in np.argsort(-offsets)[:_TRAITS_DRAWN]
    ]


def _typical_rows(
    model: Model,
    cluster: dict[str, Any],
    sample: Sample | None,
    intervals: list[Interval],
    *,
    by_id: bool,
) -> dict[str, list[str]]:
    ids = list(map(str, cluster["typical"]))
    rows = sample and (sample.named(ids) if by_id and ids else sample.typical(cluster["id"]))
    if not rows:
        return {"id": ids} if ids else {}
    numbers = {model.columns[at]: list(map(number, rows.values[:, at])) for at, _, _ in intervals}
    return {name: list(column) for name, column in rows.notes.items()} | numbers


def _common_words(sample: Sample, cluster: int) -> list[Clause]:
    """The text columns in which one value is common here, and much rarer elsewhere."""
    is_member, clauses = sample.labels == cluster, []
    if _LEAST_MEMBERS <= is_member.sum() < len(sample):
        for name, column in sample.notes.items():
            word, count = Counter(column[is_member]).most_common(1)[0]
            here, elsewhere = count / is_member.sum(), np.mean(column[~is_member] == word)
            if word and here >= 0.3 and here - elsewhere >= 0.2:
                clauses.append(
                    (name, word, f"in {here:.0%} of its rows and {elsewhere:.0%} of others")
                )
    return clauses
