"""A fitted streamingRPHash model: centres, and the metric that they are compared under."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from subflock.models.block import Block
from subflock.models.gaps import filled_from
from subflock.models.kernels.rows import squared_lengths, unit_rows
from subflock.models.kernels.sparse import Matrix, is_sparse
from subflock.models.model import NOISE, Model, RowCounts, is_positional
from subflock.models.rphash.candidates import Candidates
from subflock.models.rphash.coreset import Coreset
from subflock.models.rphash.metric import Metric
from subflock.models.rphash.profiles import Trait
from subflock.models.rphash.topics import Topic
from subflock.wording import short


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RPHashModel(Model):
    """The clusters that streamingRPHash found. See `Model` for what it can do.

    Attributes:
        centers: Of shape (clusters, columns), in the input's units. Under cosine, of length one.
        topics: Each cluster's `keywords` and `examples`, if the rows had text; else empty.
        confidence: In the number of clusters, from 0 to 1, if the data chose it.
        events: For a tracked model, what changed since the last one.
        version: Counts a stream's models.
    """

    algorithm: ClassVar[str] = "rphash"
    takes_sparse: ClassVar[bool] = True

    variant: str
    metric: str
    centers: np.ndarray
    spread: np.ndarray  # Each column's rough standard deviation; zero only if it is constant.
    units: np.ndarray | None  # With scaling, what each column is divided by.
    radii: np.ndarray
    reaches: np.ndarray  # A row is an outlier if it is further than this from every centre.
    noise: bool  # Whether outliers are labelled as noise.
    typical: list[list[int | str]]
    traits: list[list[Trait]]
    next_id: int  # No cluster of this model or its forerunners has had this id, or a higher one.
    topics: list[Topic] = field(default_factory=list)
    confidence: float | None = None
    version: int = 0
    # The others are not saved.
    coreset: Coreset | None = None  # What the model was made from.
    events: tuple[dict[str, Any], ...] = ()
    is_latest: bool = True  # False for a late or stray window, which changed no tracked cluster.
    takes_usual: np.ndarray | None = None  # Which clusters hold rows that a baseline finds usual.
    is_first: bool = False  # Whether it began a stream or a key, so that its births are no news.

    @property
    def directional(self) -> bool:
        return self.metric == "cosine"

    @property
    def candidates(self) -> Candidates | None:
        """The weighted points that stand for its window's rows, if it is a window's model."""
        return self.coreset.candidates if self.coreset else None

    @cached_property
    def _metric(self) -> Metric:
        landmarks = self.centers if len(self.centers) else self.spread[None]
        if len(landmarks) == 1:
            landmarks = np.vstack([landmarks, landmarks + self.spread])
        return Metric.around(landmarks, self.units, spherical=self.directional)

    def _metric_for(self, values: Matrix) -> Metric:
        if is_sparse(values):
            return Metric.around(values, self.units, spherical=self.directional)
        return self._metric

    def distances(self, values: Matrix) -> np.ndarray:
        """From each row to every centre, as the metric sees them. The rows must be usable."""
        values = unit_rows(values) if self.directional else values
        return self._metric_for(values).distances_to_all(values, self.centers)

    def locate(self, values: Matrix, *, gaps: bool) -> tuple[Matrix, np.ndarray, np.ndarray]:
        """The rows as the metric sees them, their centres' places (or noise), and the distances."""
        if gaps and len(self.centers):
            lengths = (
                np.sqrt(squared_lengths(values, gaps=True))[:, None] if self.directional else 1
            )
            values = filled_from(values / lengths, self.centers, self.units)
        values = unit_rows(values) if self.directional else values
        return values, *self._metric_for(values).locate(
            values, self.centers, self.reaches if self.noise else None
        )

    def _label(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        _, places, distances = self.locate(block.values, gaps=block.typical is not None)
        return np.append(self.ids, NOISE)[places], self._scores(distances)

    def _scores(self, distances: np.ndarray) -> np.ndarray:
        """Euclidean, or one minus the cosine."""
        return distances**2 / 2 if self.directional else distances

    def radius(self, index: int) -> float:
        """On the scale of the scores."""
        return float(self._scores(self.radii[index]))

    def with_noise(self) -> Self:
        # k-means gives a table's few wild rows wide clusters, which would reach everything.
        if not self.sizes.any():
            return replace(self, noise=True, strict=True)
        usual = np.quantile(self.reaches, 0.95, weights=self.sizes, method="inverted_cdf")
        return replace(self, noise=True, strict=True, reaches=np.minimum(self.reaches, usual))

    def headline(self) -> str:
        if self.confidence is None or not len(self.ids):
            return super().headline()
        doubt = ": they overlap" if self.confidence < 0.8 else ""
        return f"{super().headline()}, with confidence {self.confidence:.2f}{doubt}"

    def summarize_cluster(self, index: int, *, brief: bool = False) -> str:
        """Its size and radius, what sets it apart, and some of its rows."""
        words = [f"{self.sizes[index]:,} rows, radius {self.radius(index):.3g}"]
        words += [
            f"{self.columns[column]} {low:.4g}" + (f" to {high:.4g}" if low < high else "")
            for column, low, high, _ in self.traits[index][: 3 if brief else None]
        ]
        if self.topics and self.topics[index].examples:
            keywords, examples = self.topics[index]
            quoted = (f'"{short(text, 60 if brief else 120)}"' for text in examples)
            words += [", ".join(keywords)] * bool(keywords)
            words.append(f"such as {', '.join(list(quoted)[: 1 if brief else None])}")
        elif self.typical[index]:
            words.append(f"such as {', '.join(map(str, self.typical[index][:3]))}")
        return "; ".join(words)

    def describe(self) -> dict[str, Any]:
        return super().describe() | self.verdict()

    def verdict(self) -> dict[str, Any]:
        """The rows in no cluster, and the confidence, for the models that have them."""
        noise = {"noise": self.rows.used - int(self.sizes.sum())} if self.noise else {}
        return noise | ({} if self.confidence is None else {"confidence": self.confidence})

    def _describe_cluster(self, index: int) -> dict[str, Any]:
        traits = [
            {"column": self.columns[column], "range": [low, high], "others": others}
            for column, low, high, others in self.traits[index]
        ]
        return (
            (self.topics[index]._asdict() if self.topics else {})
            | {
                "center": self.centers[index].tolist(),
                "radius": self.radius(index),
                "typical": self.typical[index],
            }
            | ({} if is_positional(self.columns) else {"traits": traits})
        )

    def topics_by_id(self) -> dict[int, Topic]:
        return dict(zip(self.ids.tolist(), self.topics, strict=False))

    def after_silence(self, survivors: np.ndarray) -> Self:
        """The model of a window with no rows: the clusters with these ids, all of size zero."""
        kept = self._taken(np.flatnonzero(np.isin(self.ids, survivors)))
        quiet: dict[str, Any] = {"typical": [[] for _ in kept.ids], "events": (), "is_first": False}
        return replace(kept, sizes=0 * kept.sizes, rows=RowCounts(), **quiet)

    def in_order_of(self, centers: np.ndarray) -> Self:
        """The same clusters, numbered as the earlier centres that they match. New ones come last."""
        from scipy.optimize import linear_sum_assignment  # Slow to load, and seldom needed.

        matched = linear_sum_assignment(self.distances(centers) ** 2)[1]
        order = np.append(matched, np.setdiff1d(np.arange(len(self.ids)), matched))
        return replace(self._taken(order), ids=self.ids)

    def _taken(self, places: np.ndarray) -> Self:
        arrays = ("ids", "sizes", "centers", "radii", "reaches")
        lists = ("typical", "traits", *["topics"] * bool(self.topics))
        taken = {name: getattr(self, name)[places] for name in arrays}
        taken["takes_usual"] = None if self.takes_usual is None else self.takes_usual[places]
        taken |= {name: [getattr(self, name)[at] for at in places] for name in lists}
        return replace(self, **taken)

    def without_coreset(self) -> Self:
        return replace(self, coreset=None)

    def without_constant_columns(self) -> "RPHashModel":
        """Under cosine every column bears on the angle, and so stays."""
        keep = self.spread > 0
        if self.directional or not keep.any():
            return self
        return replace(
            self,
            columns=tuple(name for name, kept in zip(self.columns, keep, strict=True) if kept),
            centers=self.centers[:, keep],
            spread=self.spread[keep],
            units=None if self.units is None else self.units[keep],
            traits=[
                [trait._replace(column=int(keep[: trait.column].sum())) for trait in traits]
                for traits in self.traits
            ],
            coreset=None,
        )

    def dominant_columns(self) -> list[str]:
        """The columns, if any, whose units are so large that the others hardly count."""
        variances = self.spread**2
        varying = np.sort(variances[variances > 0])
        if self.units is not None or len(varying) < 2:
            return []
        large = np.flatnonzero(variances > 100 * varying[(len(varying) - 1) // 2])
        if variances[large].sum() < 0.95 * variances.sum():
            return []
        return [self.columns[column] for column in large[np.argsort(-variances[large])]]
