"""A stream on a runner: an unbounded Beam graph from a broker to a broker or a folder."""

import random
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindow
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from subflock.io.brokers.addresses import is_folder, locations
from subflock.io.decoding import Decoder
from subflock.io.folder import ResultFolder, reject_line
from subflock.io.formats.messages import Messages
from subflock.io.formats.writers import json_line
from subflock.io.lines import Late, WindowResult, model_files
from subflock.models.block import Block, Reject
from subflock.models.errors import InputError
from subflock.models.model import Model, RowCounts
from subflock.pipelines.engine import Engine
from subflock.pipelines.shards import assignments_table
from subflock.pipelines.stream.connectors import Connectors, Line, Record
from subflock.pipelines.stream.labelling import LabelRows
from subflock.pipelines.stream.recipe import Recipe
from subflock.pipelines.stream.timers import CloseWindows, GatherShard, Notice
from subflock.transforms.assign import labelled
from subflock.transforms.rejects import count_rows

_SHARDS = 32
_BATCH = 8192


def run_distributed(options: Namespace, source: str, engine: Engine, model: Model | None) -> None:
    """Clusters each window or, given a model, labels each row."""
    if options.checkpoint or options.stop_after_idle is not None:
        raise InputError(
            "--checkpoint and --stop_after_idle are for runs without --runner; a runner has its own checkpoints"
        )
    places = locations(options)
    to_folder = is_folder(places["windows"])
    if to_folder and not engine.resumes and ResultFolder.at(options.output).shards():
        raise InputError(f"{options.output} holds an earlier result; give a new folder")
    connectors, recipe = Connectors(options, engine), None if model else Recipe.of(options)
    decoder = Decoder.of(options, recipe.tracking.warm_start if recipe else model, timed=not model)
    engine.options.view_as(StandardOptions).streaming = True
    with engine.pipeline() as pipeline:
        items = connectors.read(pipeline, source) | "Decode" >> beam.ParDo(_Decode(decoder))
        results = (
            _clustered(items, recipe)
            if recipe
            else items | "Assign" >> beam.FlatMap(_assigned, model)
        )
        lines = results | "Format" >> beam.FlatMap(_lines, to_folder)
        for index, location in enumerate(dict.fromkeys(places.values())):
            own = beam.Filter(
                lambda line, here=location: places.get(line[0], places["windows"]) == here
            )
            connectors.write(lines | f"Choose{index}" >> own, location)


def _clustered(items: beam.PCollection, recipe: Recipe) -> beam.PCollection:
    routed = items | "Route" >> beam.FlatMap(_routed, recipe).with_outputs(
        "notices", "rejects", "unlabelled", main="rows"
    )
    shards = (
        routed.rows
        | "Shards" >> beam.Map(lambda pair: pair).with_output_types(tuple[str, Any])
        | "Gather" >> beam.ParDo(GatherShard(recipe))
    )
    closed = (
        (shards, routed.notices)
        | "Join" >> beam.Flatten()
        | "Root" >> beam.Map(lambda pair: pair).with_output_types(tuple[int, Any])
        | "Close" >> beam.ParDo(CloseWindows(recipe))
    )
    labels = (
        [(routed.unlabelled, closed) | LabelRows(recipe.tracking.warm_start)]
        if recipe.labels_rows
        else []
    )
    return (closed, routed.rejects, *labels) | "Results" >> beam.Flatten()


class _Decode(beam.DoFn):
    """Records to blocks, rejects and counts of tombstones, a bundle at a time."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder

    def start_bundle(self) -> None:
        self._records: list[tuple[Record, int]] = []

    def process(self, record: Record, stamp: Any = beam.DoFn.TimestampParam) -> Any:
        self._records.append((record, stamp.micros))
        return self.finish_bundle() if len(self._records) >= _BATCH else None

    def finish_bundle(self) -> Iterator[Any]:
        records, self._records = self._records, []
        by_partition = defaultdict(list)
        for record, stamp in records:
            if record.value is not None:
                by_partition[record.partition].append((record.value, record.offset, stamp))
        batches = []
        for partition, rows in by_partition.items():
            values, offsets, stamps = zip(*rows, strict=True)
            batches.append(Messages(partition, values, np.array(offsets), np.array(stamps)))
        items: list[Any] = list(self._decoder.blocks(batches, by_name_only=True))
        if skipped := sum(record.value is None for record, _ in records):
            items.append(RowCounts(skipped=skipped))
        earliest = Timestamp(micros=min((stamp for _, stamp in records), default=0))
        return (WindowedValue(item, earliest, [GlobalWindow()]) for item in items)


def _routed(item: Any, recipe: Recipe) -> Iterator[Any]:
    """Each window's rows by shard; to the side, rejects, a notice for the root, and rows to label."""
    rejects, skipped, starts = (
        [item] if isinstance(item, Reject) else [],
        getattr(item, "skipped", 0),
        set(),
    )
    if isinstance(item, Block):
        block, rejects = item.screened(directional=recipe.step.directional)
        by_key, refused, skipped = recipe.sifted(block)
        rejects += refused
        for key, places in by_key.items():
            rows = block.take(places)
            assert rows.times is not None
            for start, members in recipe.windowing.members(rows.times):
                starts.add(start)
                yield (
                    f"{start}/{random.randrange(_SHARDS)}/{key!r}",
                    (start, key, rows.take(members)),
                )
            yield from [TaggedOutput("unlabelled", (key, rows))] if recipe.labels_rows else []
    yield from (TaggedOutput("rejects", reject) for reject in rejects)
    count_rows("skipped", skipped)
    yield TaggedOutput(
        "notices", (0, Notice(RowCounts(rejected=len(rejects), skipped=skipped), frozenset(starts)))
    )


def _assigned(item: Any, model: Model) -> Iterator[Any]:
    if isinstance(item, RowCounts):
        count_rows("skipped", item.skipped)
        return
    for result in labelled(model, [item]):
        count_rows("used", 0 if isinstance(result, Reject) else len(result.block))
        yield result if isinstance(result, Reject) else assignments_table(result)


def _lines(result: Any, with_model: bool) -> Iterator[Line]:
    if isinstance(result, Reject):
        count_rows("rejected", 1)
        yield "rejects", reject_line(result)
    elif isinstance(result, Late):
        yield "late", reject_line(result.row)
    elif isinstance(result, WindowResult):
        count_rows("used", result.rows.used)
        count_rows("late", result.rows.late)
        if result.is_news:
            yield "windows", json_line(result.describe())
        if result.model and result.is_worth_saving and with_model:
            yield from (
                model_files(result.model, result.rows, key=result.key) | result.key_file()
            ).items()
    else:
        yield from (("assignments", json_line(row)) for row in result.to_pylist())
