"""What every fitted model can do."""

import io
import os
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, BinaryIO, ClassVar, Self

import numpy as np

from subflock.models.block import Block, Reject, as_matrix, default_names, wrong_width
from subflock.models.errors import InputError
from subflock.models.storage import list_of, write_record
from subflock.notebook import CLUSTERS_DISPLAYED, cluster_table
from subflock.wording import counted

NOISE = -1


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
        return RowCounts(
            **{name: count + getattr(other, name) for name, count in asdict(self).items()}
        )

    def describe(self, *, stream: bool = False) -> dict[str, int]:
        counts = {"read": self.read, "used": self.used, "rejected": self.rejected}
        return counts | ({"late": self.late, "skipped": self.skipped} if stream else {})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(ABC):
    """Cluster i has the id `ids[i]` and `sizes[i]` rows."""

    # Subclasses name their Avro record, and add their own fields to these.
    algorithm: ClassVar[str]
    saved_fields: ClassVar[dict[str, Any]] = {
        "columns": list_of("string"),
        "ids": list_of("long"),
        "sizes": list_of("long"),
        "rows": {"type": "map", "values": "long"},
    }

    # Whether NaN in an array is a gap, and no fault.
    takes_gaps: ClassVar[bool] = False

    columns: tuple[str, ...]
    ids: np.ndarray
    sizes: np.ndarray
    rows: RowCounts = field(default_factory=RowCounts)

    @property
    def directional(self) -> bool:
        return False

    @abstractmethod
    def label(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Cluster ids and scores for a block that `admit` returned."""

    def with_noise(self) -> Self:
        """The same model, labelling as noise each row that is unlike all its clusters."""
        return self

    def headline(self) -> str:
        columns = counted(len(self.columns), "column")
        if not len(self.ids):
            return f"No structure: no group of rows stands out in {columns}."
        return f"{counted(len(self.ids), 'cluster')} in {columns}"

    def warnings(self) -> list[str]:
        """Reasons to doubt the clusters, in the command's terms."""
        return []

    def _repr_html_(self) -> str:
        """For notebooks."""
        shares = self.sizes / max(1, self.rows.used)
        rows = [
            (self.ids[index], shares[index], self.summarize_cluster(index, brief=True))
            for index in range(min(len(self.ids), CLUSTERS_DISPLAYED))
        ]
        return cluster_table(self.headline(), rows, len(self.ids) - len(rows))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.headline()}>"

    @abstractmethod
    def summarize_cluster(self, index: int, *, brief: bool = False) -> str:
        """A line for people."""

    @abstractmethod
    def _describe_cluster(self, index: int) -> dict[str, Any]: ...

    def assign(self, rows: Any) -> np.ndarray:
        """The cluster id of each row of an array or a data frame; -1 is noise."""
        names = getattr(rows, "columns", ())
        if (
            len(names)
            and all(isinstance(name, str) for name in names)
            and self._matches_by_name(tuple(names))
        ):
            self._positions_in(tuple(names))
            rows = rows[list(self.columns)]
        block, rejects = self.admit(Block(as_matrix(rows)))
        if rejects:
            raise InputError(f"{len(rejects)} of the rows cannot be assigned: {rejects[0].reason}")
        return self.label(block)[0]

    def admit(self, block: Block) -> tuple[Block, list[Reject]]:
        """The block in the model's columns, less the rows that cannot be labelled."""
        if block.columns and block.columns != self.columns and self._matches_by_name(block.columns):
            positions = self._positions_in(block.columns)
            typical = None if block.typical is None else block.typical[positions]
            block = replace(
                block,
                values=block.values.take(positions, axis=1),
                columns=self.columns,
                typical=typical,
            )
        if block.width != len(self.columns):
            reason = wrong_width(block.width, len(self.columns))
            return block.without(np.ones(len(block), np.bool_), lambda _: reason)
        if self.takes_gaps:
            block = block.allowing_gaps()
        return block.screened(directional=self.directional)

    def _matches_by_name(self, names: tuple[str, ...]) -> bool:
        return set(names) >= set(self.columns) or not (
            is_positional(names) or is_positional(self.columns)
        )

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
        return [
            {"id": int(self.ids[index]), "size": int(self.sizes[index])}
            | self._describe_cluster(index)
            for index in range(len(self.ids))
        ]

    def describe(self) -> dict[str, Any]:
        """The content of `clusters.json`."""
        head = {"algorithm": self.algorithm, "rows": self.rows.describe()}
        return head | {"columns": list(self.columns), "clusters": self.clusters()}

    def save(self, target: str | os.PathLike[str] | BinaryIO) -> None:
        """Writes versioned Avro to a local path or an open file; `subflock.load` reads it."""
        special = self._to_record()
        plain = {
            name: _plain(getattr(self, name)) for name in self.saved_fields if name not in special
        }
        write_record(target, self.algorithm, self.saved_fields, plain | special)

    def to_bytes(self) -> bytes:
        self.save(buffer := io.BytesIO())
        return buffer.getvalue()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        special = cls._from_record(record)
        plain = {field.name for field in fields(cls)} & (record.keys() - special.keys())
        given = {name: record[name] for name in plain}
        given |= {name: np.array(value) for name, value in given.items() if isinstance(value, list)}
        given |= {name: given[name].astype(np.int64) for name in ("ids", "sizes")}
        given |= {"columns": tuple(record["columns"]), "rows": RowCounts(**record["rows"])}
        return cls(**given, **special)

    def _to_record(self) -> dict[str, Any]:
        """The saved fields that are not simply attributes."""
        return {}

    @classmethod
    def _from_record(cls, record: dict[str, Any]) -> dict[str, Any]:
        """The attributes that are not simply saved fields."""
        return {}


def is_positional(names: tuple[str, ...]) -> bool:
    """Whether these names only number the values of one vector: `x0, x1` or `v[0], v[1]`."""
    stem = names[0].removesuffix("[0]")
    return names in (default_names(len(names)), tuple(f"{stem}[{i}]" for i in range(len(names))))


def _plain(value: Any) -> Any:
    if isinstance(value, RowCounts):
        return asdict(value)
    return value.tolist() if isinstance(value, np.ndarray) else value
