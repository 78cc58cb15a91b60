"""ReadVectors: files in any format, cut into parts for Beam's workers."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import apache_beam as beam

from subflock.io.columns.choice import ColumnChoice
from subflock.io.formats.base import Span
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import File, wrap_read_errors
from subflock.io.input import MAX_PARTS, Input
from subflock.io.parts import FilePart, Part
from subflock.models.errors import require_whole


class _Lot(NamedTuple):
    """Whole files that make one part, or one large file that makes `pieces` of them."""

    part: FilePart
    pieces: int


class ReadVectors(beam.PTransform):
    """Reads Avro, Parquet, CSV, JSON, ARFF, .npy or .fvecs: a file, a folder or a glob.

    The output is a `PCollection[Part]`. The other transforms take it as it is, and
    `beam.FlatMap(iter)` turns it into `Block`s and `Reject`s.

    Args:
        source: A path on any Beam filesystem. Its first rows are read at once, to choose columns.
        parts: How many shares to cut the input into, at most. A share goes to one worker, which
            uses all of its machine's cores. The default is one for each 256 MB.
        **choice: `columns`, `exclude`, `vector_field`, `id_field`, `weight_field` or `missing`.
    """

    def __init__(
        self, source: str | os.PathLike[str] | Input, *, parts: int | None = None, **choice: Any
    ) -> None:
        super().__init__()
        self.input = (
            source if isinstance(source, Input) else Input.open(source, ColumnChoice(**choice))
        )
        parts = self.input.natural_parts if parts is None else parts
        require_whole("parts", parts, 1, MAX_PARTS)
        self._part_size = math.ceil(self.input.size / parts)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        lots = self._lots()
        parts = begin | beam.Create(lots) | "Cut" >> beam.FlatMap(_cut).with_output_types(Part)
        return parts | beam.Reshuffle().with_output_types(Part) if lots[0].part.count > 1 else parts

    def _lots(self) -> list[_Lot]:
        groups: list[list[File]] = []
        filled = self._part_size
        for file in self.input.files:
            if filled >= self._part_size or file.size > self._part_size:
                groups.append([])
                filled = 0
            groups[-1].append(file)
            filled += file.size
        pieces = [max(1, round(group[0].size / self._part_size)) for group in groups]
        lots = []
        for index, group in enumerate(groups):
            spans = tuple((file.path, Span()) for file in group)
            part = FilePart(
                index=sum(pieces[:index]), count=sum(pieces), spans=spans, layout=self.input.layout
            )
            lots.append(_Lot(part, pieces[index]))
        return lots


def _cut(lot: _Lot) -> Iterator[Part]:
    if lot.pieces == 1:
        yield lot.part
        return
    path = lot.part.spans[0][0]
    with wrap_read_errors(path):
        spans = open_reader(path).cut(lot.pieces)
    for offset, span in enumerate(spans):
        yield replace(lot.part, index=lot.part.index + offset, spans=((path, span),))
