"""A fitted P3C+ model: a classifier that labels rows, and a rule that describes each cluster."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from subflock.models.block import Block
from subflock.models.errors import require_choice
from subflock.models.model import NOISE, Limit, Model
from subflock.models.p3c.classifiers import Boxes, Classifier
from subflock.models.p3c.fences import Fences
from subflock.models.p3c.rules import Rule
from subflock.models.p3c.settings import SQL_QUOTES
from subflock.models.summaries.bounds import Bounds
from subflock.models.summaries.supports import Interval

# For outliers: a rule's interval is widened by this share, so that its own edge rows pass.
_MARGIN = 0.1


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class P3CModel(Model):
    """The clusters that P3C+ found, numbered from the largest. See `Model` for what it can do.

    Attributes:
        rules: Each cluster's intervals, with their precision and coverage.
        statistics: About the fit: its cluster cores, or whether the search was cut short.
    """

    algorithm: ClassVar[str] = "p3c"
    takes_gaps: ClassVar[bool] = True

    variant: str
    rules: tuple[Rule, ...]
    classifier: Classifier
    order: np.ndarray  # The classifier's own number for each cluster.
    constant: np.ndarray  # The columns in which every row had the same value.
    statistics: dict[str, int]
    fences: Fences

    @classmethod
    def empty(
        cls,
        variant: str,
        columns: tuple[str, ...],
        sample: np.ndarray,
        bounds: Bounds,
        statistics: dict[str, int],
    ) -> Self:
        """No structure: every row is noise."""
        none, low, high = np.empty(0, np.int64), bounds.low[0], bounds.high[0]
        # No row of the table came within its own range of these limits.
        limits = [
            Limit(columns[at], float(2 * low[at] - high[at]), float(2 * high[at] - low[at]))
            for at in np.flatnonzero(low <= high)
        ]
        boxes = Boxes(none, np.empty((0, 0)), np.empty((0, 0)))
        return cls(
            columns=columns,
            ids=none,
            sizes=none,
            variant=variant,
            rules=(),
            classifier=boxes,
            order=none,
            constant=np.flatnonzero(low >= high),
            limits=tuple(limits),
            statistics=statistics,
            fences=Fences.around(sample),
        )

    @property
    def subspaces(self) -> list[np.ndarray]:
        """For each cluster, the indexes of the columns in its rule."""
        return [
            np.array(sorted(interval.column for interval in rule.intervals)) for rule in self.rules
        ]

    def _label(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        found, scores = self.classifier.classify(block.values)
        ids = np.full(max(found.max(initial=0), self.order.max(initial=0)) + 2, NOISE)
        ids[self.order] = self.ids
        labels = ids[found]
        if self.strict:
            labels[self._is_stray(block.values, labels)] = NOISE
        return labels, scores

    def _is_stray(self, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        is_stray = self.fences.crossings(rows) > self.fences.allowed
        for cluster, rule in zip(self.ids, self.rules, strict=True):
            for column, low, high in rule.intervals:
                values, margin = rows[:, column], _MARGIN * (high - low)
                is_stray |= (labels == cluster) & (
                    (values < low - margin) | (values > high + margin)
                )
        return is_stray

    def sql(self, dialect: str = "standard") -> str:
        """The rules as one CASE expression, which gives a row's cluster id or -1.

        Args:
            dialect: How names are quoted: "standard", "bigquery", "mysql", "spark" or "sqlserver".
        """
        require_choice("the SQL dialect", dialect, SQL_QUOTES)
        # The adaptive variant shapes its rules to be tried in its classifier's order.
        ranks = (
            self.order if self.variant == "adaptive" else [-rule.precision for rule in self.rules]
        )
        branches = [
            f"  WHEN {self.rules[index].in_sql(self.columns, dialect)} THEN {self.ids[index]}"
            for index in np.argsort(ranks, kind="stable")
        ] or [f"  WHEN 1 = 0 THEN {NOISE}"]
        return "\n".join(["CASE", *branches, f"  ELSE {NOISE}", "END"])

    def summarize_cluster(self, index: int, *, brief: bool = False) -> str:
        rule = self.rules[index]
        words = rule.in_words(self.columns, 6 if brief else None)
        return f"{words}  (precision {rule.precision:.0%}, coverage {rule.coverage:.0%})"

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"variant": self.variant, "statistics": self.statistics}

    def _describe_cluster(self, index: int) -> dict[str, Any]:
        rule = self.rules[index]
        intervals = {self.columns[column]: [low, high] for column, low, high in rule.intervals}
        return {
            "intervals": intervals,
            "rule": rule.in_words(self.columns),
            "allows_gaps": rule.allows_gaps,
            "precision": rule.precision,
            "coverage": rule.coverage,
        }

    def without_constant_columns(self) -> "P3CModel":
        keep = np.delete(np.arange(len(self.columns)), self.constant)
        if not len(keep):
            return self

        def moved(interval: Interval) -> Interval:
            return interval._replace(column=int(np.searchsorted(keep, interval.column)))

        return replace(
            self,
            columns=tuple(self.columns[column] for column in keep),
            rules=tuple(
                replace(rule, intervals=tuple(map(moved, rule.intervals))) for rule in self.rules
            ),
            classifier=replace(
                self.classifier, columns=np.searchsorted(keep, self.classifier.columns)
            ),
            fences=self.fences.of_columns(keep),
            constant=np.empty(0, np.int64),
        )
