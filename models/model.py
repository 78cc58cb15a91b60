"""What every fitted model can do."""

import io
import os
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from typing import Any, BinaryIO, ClassVar, NamedTuple, Self

import numpy as np

from subflock.models.block import (
    USUAL_WEIGHT,
    Block,
    LateRow,
    Reject,
    SkippedRows,
    as_dense,
    as_matrix,
    default_names,
    wrong_width,
)
from subflock.models.errors import InputError
from subflock.models.frames import require_numeric_columns
from subflock.models.kernels.sparse import Matrix
from subflock.notebook import cluster_table
from subflock.wording import counted, printable

NOISE = -1
# A value stored as float32 in one file and as float64 in another differs by up to this share.
_ROUNDING = 1e-6


@dataclass(frozen=True)
class RowCounts:
    """What became of the rows. Only streams have late rows and skipped tombstones."""

    used: int = 0
    rejected: int = 0
    late: int = 0
    skipped: int = 0

    @property
    def read(self) -> int:
        return self.used + self.rejected + self.late + self.skipped

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(sum, zip(astuple(self), astuple(other), strict=True)))

    @classmethod
    def of(cls, rejects: Iterable[Reject]) -> "RowCounts":
        """The rows that these records stand for."""
        counts = Counter[type]()
        for reject in rejects:
            counts[type(reject)] += reject.row_count or 1
        return cls(0, counts[Reject], counts[LateRow], counts[SkippedRows])

    def require_mostly_used(self, example: str) -> None:
        """Raises if under half of the rows were used, not counting those skipped."""
        if (unused := self.rejected + self.late) > self.used:
            raise InputError(
                f"{unused:,} of {unused + self.used:,} rows cannot be used; for example, {example}"
            )

    def describe(self, *, stream: bool = False) -> dict[str, int]:
        counts = {"read": self.read, "used": self.used, "rejected": self.rejected}
        return counts | ({"late": self.late, "skipped": self.skipped} if stream else {})


class Limit(NamedTuple):
    """A row with a value outside this range is unlike every row that a model was fitted on."""

    column: str
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ABC):
    """Fitted clusters, which can label rows, describe themselves and be saved.

    Attributes:
        columns: The names of the columns that it reads.
        ids: Each cluster's id, of shape (clusters,).
        sizes: The rows in each cluster, of the same shape.
        rows: What became of the rows that it was fitted on.
        limits: For telling outliers. They may name columns that were left out as constant.
        strict: Whether outliers are labelled as noise; see `with_noise`.

    Example:
        >>> model = subflock.RPHash(10).fit(X).model_
        >>> model.assign(X[:3])
        >>> model.save("model.avro")
    """

    algorithm: ClassVar[str]
    takes_gaps: ClassVar[bool] = False  # Whether NaN in an array is a gap, and no fault.
    takes_sparse: ClassVar[bool] = False  # Whether it labels sparse rows as they are.

    columns: tuple[str, ...]
    ids: np.ndarray
    sizes: np.ndarray
    rows: RowCounts = field(default_factory=RowCounts)
    limits: tuple[Limit, ...] = ()
    strict: bool = False

    @property
    def directional(self) -> bool:
        """Whether only a row's direction counts."""
        return False

    @property
    def embed(self) -> str | None:
        """The name of the encoder that made its rows from text, if one did."""
        return encoder_of(self.columns)

    @property
    def watched_columns(self) -> tuple[str, ...]:
        """The columns, besides its own, in which it looks for outliers if the rows have them."""
        own = set(self.columns)
        return tuple(
            limit.column for limit in self.limits if self.strict and limit.column not in own
        )

    def label(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Cluster ids and scores, each of shape (rows,), for a block that `admit` returned."""
        labels, scores = self._label(block)
        if block.beyond_limits is not None:
            labels[block.beyond_limits] = NOISE
        return labels, scores

    @abstractmethod
    def _label(self, block: Block) -> tuple[np.ndarray, np.ndarray]: ...

    def with_noise(self) -> Self:
        """The same model, labelling as noise each row that is unlike all its clusters."""
        return replace(self, strict=True)

    def outliers(self, block: Block, *, keeps_usual: bool) -> tuple[Block, list[Reject], int]:
        """The rows that it labels as noise, those that it cannot label, and how many were left out.

        With `keeps_usual` none is left out, and the usual rows get `USUAL_WEIGHT`.
        """
        admitted, refused = self.admit(replace(block, rows=np.arange(len(block))))
        assert admitted.rows is not None
        rejects = [block.reject(row.row or 0, row.reason) for row in refused]
        is_usual = self.label(admitted)[0] != NOISE if len(admitted) else np.empty(0, np.bool_)
        if not keeps_usual:
            return block.take(admitted.rows[~is_usual]), rejects, int(is_usual.sum())
        block = block.take(admitted.rows)
        weights = np.where(is_usual, USUAL_WEIGHT, 1 if block.weights is None else block.weights)
        return replace(block, weights=weights), rejects, 0

    def headline(self) -> str:
        """How many clusters it has, in a line for people."""
        columns = counted(len(self.columns), "column")
        columns = f"text embedded by {printable(self.embed)}" if self.embed else columns
        if not len(self.ids):
            return f"No structure: no group of rows stands out in {columns}."
        return f"{counted(len(self.ids), 'cluster')} in {columns}"

    def _repr_html_(self) -> str:
        return cluster_table(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline()}>"

    @abstractmethod
    def summarize_cluster(self, index: int, *, brief: bool = False) -> str:
        """The cluster at this place in `ids`, in a line for people."""

    @abstractmethod
    def _describe_cluster(self, index: int) -> dict[str, Any]: ...

    def assign(self, rows: Any) -> np.ndarray:
        """Labels rows.

        Args:
            rows: An array or a sparse matrix of shape (rows, columns), or a data frame, which is
                matched by name.

        Returns:
            Each row's cluster id, of shape (rows,). -1 is noise.

        Raises:
            InputError: If a column is missing, or a row cannot be labelled.
        """
        names, columns = tuple(getattr(rows, "columns", ())), None
        if names and all(isinstance(name, str) for name in names) and self._matches_by_name(names):
            self._positions_in(names)
            columns = (*self.columns, *(name for name in self.watched_columns if name in names))
            rows = rows[list(columns)]
        try:
            values = as_matrix(rows)
        except InputError:
            require_numeric_columns(rows)
            raise
        block, rejects = self.admit(
            Block(values if self.takes_sparse else as_dense(values), columns)
        )
        if rejects:
            raise InputError(f"{len(rejects)} of the rows cannot be assigned: {rejects[0].reason}")
        return self.label(block)[0]

    def admit(self, block: Block) -> tuple[Block, list[Reject]]:
        """The block in the model's columns, less the rows that cannot be labelled."""
        if block.is_sparse:
            block = replace(block, values=as_matrix(block.values))
        is_named = bool(block.columns) and self._matches_by_name(block.names)
        if self.strict and (is_named or block.width == len(self.columns)):
            names = block.names if is_named else self.columns
            block = replace(block, beyond_limits=self._beyond_limits(block.values, names))
        if is_named and block.columns != self.columns:
            positions = self._positions_in(block.names)
            typical = None if block.typical is None else block.typical[positions]
            values = block.values
            values = values[:, positions] if block.is_sparse else values.take(positions, axis=1)
            block = replace(block, values=values, columns=self.columns, typical=typical)
        if block.width != len(self.columns):
            reason = wrong_width(block.width, len(self.columns))
            return block.without(np.ones(len(block), np.bool_), lambda _: reason)
        if self.takes_gaps:
            block = block.allowing_gaps()
        return block.screened(directional=self.directional, sparse=self.takes_sparse)

    def _beyond_limits(self, values: Matrix, names: tuple[str, ...]) -> np.ndarray:
        ranges = {column: (low, high) for column, low, high in self.limits}
        places = [place for place, name in enumerate(names) if name in ranges]
        low, high = np.array([ranges[names[place]] for place in places]).reshape(-1, 2).T
        slack, values = _ROUNDING * np.maximum(np.abs(low), np.abs(high)), values[:, places]
        values = values if isinstance(values, np.ndarray) else values.toarray()
        return ((values < low - slack) | (values > high + slack)).any(axis=1)

    def _matches_by_name(self, names: tuple[str, ...]) -> bool:
        if names == self.columns or set(names) >= set(self.columns):
            return True
        return not (is_positional(names) or is_positional(self.columns))

    def _positions_in(self, names: tuple[str, ...]) -> list[int]:
        position = {name: index for index, name in enumerate(names)}
        if missing := [name for name in self.columns if name not in position]:
            raise InputError(f"the model needs the column {missing[0]!r}, which the rows lack")
        return [position[name] for name in self.columns]

    @abstractmethod
    def without_constant_columns(self) -> Self:
        """The same clusters, without the columns in which every row had the same value."""

    def without_coreset(self) -> Self:
        """Without whatever only tracking needs, for sending to workers."""
        return self

    def clusters(self) -> list[dict[str, Any]]:
        """Each cluster's `id`, `size` and description, as in `clusters.json`."""
        return [
            {"id": int(self.ids[index]), "size": int(self.sizes[index])}
            | self._describe_cluster(index)
            for index in range(len(self.ids))
        ]

    def describe(self) -> dict[str, Any]:
        """The content of `clusters.json`."""
        head = {"algorithm": self.algorithm, "rows": self.rows.describe()}
        head |= {"embed": self.embed} if self.embed else {}
        return head | {"columns": list(self.columns), "clusters": self.clusters()}

    def save(self, target: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes versioned Avro to a local path or an open file; `subflock.load` reads it."""
        from subflock.models.stored.models import write_model  # It imports every kind of model.

        write_model(self, target)

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        self.save(buffer := io.BytesIO())
        return buffer.getvalue()


def embedding_name(encoder: str) -> str:
    """Columns carry their encoder's name, so that it reaches every summary, model and checkpoint."""
    return f"embed({encoder})"


def encoder_of(columns: tuple[str, ...]) -> str | None:
    found = re.fullmatch(r"embed\((.+)\)\[0\]", columns[0]) if columns else None
    return found[1] if found else None


@lru_cache(maxsize=16)  # It is asked for each cluster of each window.
def is_positional(names: tuple[str, ...]) -> bool:
    """Whether these names only number the values of one vector: `x0, x1` or `v[0], v[1]`."""
    if names[0] == "x0":
        return names == default_names(len(names))
    stem = names[0].removesuffix("[0]")
    return all(name == f"{stem}[{place}]" for place, name in enumerate(names))
