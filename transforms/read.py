"""ReadVectors and ReplayFiles: files in any format, as a table or as a stream."""

import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import TimestampedValue
from apache_beam.utils.timestamp import Timestamp

from subflock.io.columns.choice import ColumnChoice
from subflock.io.formats.base import Span
from subflock.io.formats.detect import open_reader
from subflock.io.formats.files import File, wrap_read_errors
from subflock.io.input import MAX_PARTS, Input
from subflock.io.parts import Part
from subflock.io.replay import Replay, replay_clock
from subflock.io.timing import Timing
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError, require_whole
from subflock.models.stream.windowing import Windowing
from subflock.transforms.base import REJECTS, RejectingTransform


class ReadVectors(beam.PTransform):
    """Reads Avro, Parquet, CSV, JSON, ARFF, .npy or .fvecs: a file, a folder or a glob.

    The output refers to ranges of the files. The other transforms take it as it is, and
    `beam.FlatMap(iter)` turns it into `Block`s and `Reject`s. The columns are chosen when the
    transform is applied: from all the rows of up to 32 MB, and else from the first ones. If later
    rows refute that choice, the job stops and says which parameter settles it.

    Args:
        source: A path on any Beam filesystem.
        parts: How many shares to cut the input into, at most. A share goes to one worker, which
            uses all of its machine's cores. The default is one for each 256 MB.
        columns: The names or patterns of the columns to cluster on.
        exclude: Those to leave out.
        vector_field: The field that holds each row's vector.
        id_field: The field that names each row.
        weight_field: The field that holds each row's weight.
        missing: "keep" or "reject" rows with gaps; "auto" keeps them if they are common.
        keep_columns: Columns to carry along as each block's `extras`.
        decimal_mark: "point" or "comma", for text in which values such as 1.512 do not show it.
        text_field: The field of text from which clusters get examples and keywords.
        embed: A Sentence Transformers model's name or folder, to make vectors from that text.

    Example:
        >>> rows = pipeline | ReadVectors("data/*.parquet", id_field="customer")
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | Input,
        *,
        parts: int | None = None,
        columns: Sequence[str] = (),
        exclude: Sequence[str] = (),
        vector_field: str | None = None,
        id_field: str | None = None,
        weight_field: str | None = None,
        missing: str = "auto",
        keep_columns: Sequence[str] = (),
        decimal_mark: str = "auto",
        text_field: str | None = None,
        embed: str | None = None,
    ) -> None:
        super().__init__()
        require_whole("parts", 1 if parts is None else parts, 1, MAX_PARTS)
        self._source, self._parts = source, parts
        self._choice = ColumnChoice(
            columns,
            exclude,
            vector_field,
            id_field,
            weight_field,
            missing,
            keep_columns,
            decimal_mark=decimal_mark,
            text_field=text_field,
            embed=embed,
        )

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        source = self._source
        source = source if isinstance(source, Input) else Input.open(source, self._choice)
        lots = _lots(source, self._parts or source.natural_parts)
        parts = begin | beam.Create(lots) | "Cut" >> beam.FlatMap(_cut).with_output_types(Part)
        if (count := lots[0][0].count) > 1:
            parts |= beam.Reshuffle().with_output_types(Part)
        return _counted(parts, count)


def _lots(source: Input, parts: int) -> list[tuple[Part, int]]:
    """Small files that make one part together, or one large file and how many parts it makes."""
    groups: list[tuple[list[File], int]] = []
    small: list[File] = []
    room, total = 0, source.size  # Sizes are times `parts`, so that a part's is the total.
    for file in source.files:
        if file.size * parts >= total:
            groups.append(([file], file.size * parts // total))
            continue
        if room <= 0:
            groups.append((small := [], 1))
            room += total
        small.append(file)
        room -= file.size * parts
    *firsts, count = accumulate((pieces for _, pieces in groups), initial=0)
    return [
        (
            Part(
                spans=tuple((file.path, Span()) for file in files),
                layout=source.layout,
                index=first,
                count=count,
            ),
            pieces,
        )
        for first, (files, pieces) in zip(firsts, groups, strict=True)
    ]


def _cut(lot: Any) -> Iterator[Part]:
    part, pieces = lot
    if pieces == 1:
        yield part
        return
    with wrap_read_errors(path := part.spans[0][0]):
        spans = open_reader(path).cut(pieces)
    for offset, span in enumerate(spans):
        yield replace(part, index=part.index + offset, spans=((path, span),))


def _counted(parts: beam.PCollection, count: int | None) -> beam.PCollection:
    parts.subflock_part_count = count
    return parts


def part_count(rows: beam.PCollection) -> int | None:
    """The most parts that these can be, which sets the height of a pass's tree; None if not parts."""
    return getattr(rows, "subflock_part_count", MAX_PARTS if rows.element_type is Part else None)


class CacheParts(beam.PTransform):
    """Marks parts in slow formats, so that a worker that meets one again need not decode it again."""

    def expand(self, parts: beam.PCollection) -> beam.PCollection:
        def marked(part: Part, job: str) -> Part:
            is_slow = part.layout.embed or part.slow
            return replace(part, cached_for=part.cached_for or job) if is_slow else part

        return _counted(parts | beam.Map(marked, uuid.uuid4().hex), part_count(parts))


class ReplayFiles(RejectingTransform):
    """Files that have times, as `Block`s stamped with the event time at which a stream would get them."""

    def __init__(self, source: Input, windowing: Windowing, *, waits: bool) -> None:
        super().__init__()
        if not source.layout.time_field:
            raise InputError(
                "replaying files needs each row's time; name its column with --time_field"
            )
        self._replay = source.paths, source.layout, windowing, waits

    def expand(self, begin: beam.pvalue.PBegin) -> Any:
        replay = beam.FlatMap(_replayed, *self._replay).with_output_types(Block)
        items = begin | beam.Impulse() | "Replay" >> replay.with_outputs(REJECTS, main="main")
        return self._result(items.main, items[REJECTS])


def _replayed(_: Any, paths: Any, layout: Any, windowing: Any, waits: bool) -> Any:
    source = Replay(paths, layout, None, waits=waits)
    timing = Timing(replay_clock(windowing, waits=waits))
    while not (delivery := source.poll()).ended:
        for time, item in timing.timed(delivery):
            stamped = TimestampedValue(item, Timestamp(micros=time))
            yield TaggedOutput(REJECTS, stamped) if isinstance(item, Reject) else stamped
        timing.settle(delivery)
