"""Cluster core generation (Algorithm 1), with multi-level proving and the redundancy filter."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import combinations, compress, islice

import numpy as np

from subflock.models.errors import InputError
from subflock.models.p3c.published.context import Marked
from subflock.models.p3c.published.significance import exceeds
from subflock.models.summaries.supports import Interval

Signature = tuple[int, ...]  # Places in the list of intervals, rising.
# Candidates double with each relevant column. Past these limits the fit stops with an error.
MAX_CANDIDATES = 100_000
MAX_PROVING_PASSES = 8
# The paper's T_c: levels are collected for one pass until they hold this many candidates.
_COLLECTED = 30_000


@dataclass(frozen=True)
class Apriori:
    """The signatures proven so far, with their supports. `level` holds the longest of them."""

    intervals: list[Interval]
    widths: list[float]  # As shares of their columns' ranges.
    effect_size: bool
    proven: dict[Signature, int]
    level: list[Signature]
    passes: int = 0

    @classmethod
    def start(cls, marked: list[Marked], rows: int, *, effect_size: bool) -> "Apriori":
        intervals, widths = [each.interval for each in marked], [each.width for each in marked]
        blank = cls(intervals, widths, effect_size, {(): rows}, [])
        proven = blank.proving({(index,): each.support for index, each in enumerate(marked)})
        return replace(proven, passes=0)

    def candidates(self) -> list[Signature]:
        """The next level and, built on its unproven candidates, as many more as one pass should count."""
        room = MAX_CANDIDATES - len(self.proven)
        collected = level = list(islice(self._joined(self.level), room + 1))
        if len(level) > room or (level and self.passes == MAX_PROVING_PASSES):
            raise InputError(
                f"this variant would need over {MAX_CANDIDATES:,} candidate signatures, or over "
                f"{MAX_PROVING_PASSES} passes to prove them: "
                "a cluster has many relevant columns, or many columns are not uniform. "
                "The default variant, adaptive, has no such limit"
            )
        while level and len(collected) < _COLLECTED:
            level = list(islice(self._joined(level), _COLLECTED))
            if len(collected) + len(level) >= _COLLECTED:
                break
            collected = collected + level
        return sorted(collected)

    def _joined(self, level: Collection[Signature]) -> Iterator[Signature]:
        """Signatures one longer, all of whose subsets are in `level`."""
        known, endings = set(level), defaultdict(list)
        for signature in sorted(level):
            endings[signature[:-1]].append(signature[-1])
        for start, ends in endings.items():
            for first, second in combinations(ends, 2):
                joined = (*start, first, second)
                if self.intervals[first].column != self.intervals[second].column and all(
                    joined[:skip] + joined[skip + 1 :] in known for skip in range(len(start))
                ):
                    yield joined

    def proving(self, supports: dict[Signature, int]) -> "Apriori":
        """Eq. 1, a level at a time: each interval must hold more than its share of the others' rows."""
        proven, level = dict(self.proven), []
        for size in sorted(set(map(len, supports))):
            counted = [signature for signature in supports if len(signature) == size]
            others = np.array([[proven.get(part, -1) for part in _subsets(s)] for s in counted])
            expected = np.abs(others) * np.array(self.widths)[np.array(counted)]
            found = np.array([supports[signature] for signature in counted])[:, None]
            passing = (others >= 0) & exceeds(found, expected, effect_size=self.effect_size)
            level = list(compress(counted, passing.all(axis=1)))
            proven |= {signature: supports[signature] for signature in level}
        return replace(self, proven=proven, level=level, passes=self.passes + 1)

    def maximal(self) -> list[Signature]:
        """The cluster cores (Definition 5), the most interesting first (Eq. 6)."""
        extended = {part for signature in self.proven for part in _subsets(signature)}
        return sorted(
            (s for s in self.proven if s and s not in extended),
            key=lambda s: -self.proven[s] / np.prod([self.widths[i] for i in s]),
        )


def _subsets(signature: Signature) -> Iterator[Signature]:
    """The signature without each of its intervals in turn."""
    return (signature[:skip] + signature[skip + 1 :] for skip in range(len(signature)))


def without_redundant(cores: list[Signature]) -> list[Signature]:
    """Eq. 5: drops each core whose intervals all belong to more interesting ones."""
    covered: set[int] = set()
    kept = []
    for core in cores:
        if not covered.issuperset(core):
            kept.append(core)
        covered.update(core)
    return kept
