"""A stream on a runner, composed of the public transforms."""

from dataclasses import asdict, astuple

import apache_beam as beam

from subflock.io.destinations import is_folder
from subflock.io.folder import tidied_on_failure
from subflock.io.lines import assignments_table, live_labels_table
from subflock.io.ownership import STREAM_NAMES
from subflock.models.block import Block
from subflock.models.errors import InputError
from subflock.models.model import Model
from subflock.models.tracking.state import lifetime
from subflock.pipelines.engine import Engine
from subflock.pipelines.settings import StreamJob, StreamSettings
from subflock.transforms import (
    AssignClusters,
    AssignLatest,
    DecodeMessages,
    FitRPHash,
    LimitKeys,
    ScreenRows,
    TrackClusters,
    WindowRows,
)
from subflock.transforms.messages import Connector, ReadMessages
from subflock.transforms.ordering import in_global_window
from subflock.transforms.read import ReplayFiles
from subflock.transforms.write_stream import FormatWindows, WriteLines, reject_lines, table_lines


def run_stream_job(job: StreamJob, engine: Engine) -> None:
    _require_runnable(job, engine)
    checked = not engine.resumes and engine.reaches_output(job.destinations.output)
    folders = job.destinations.folders(is_history=not job.replay)
    for folder in folders.values() if checked else ():
        folder.claim(STREAM_NAMES, job.replay.paths if job.replay else ())
        if folder.is_history and folder.contents().files:
            raise InputError(f"{folder.path} holds an earlier result; give a new folder")
    connector = Connector(job.kafka_config, job.expansion_service, engine.runs_on("Dataflow"))
    with (
        tidied_on_failure(folders.values(), engine.has_stopped),
        engine.pipeline(streaming=not job.replay) as pipeline,
    ):
        if job.replay:
            assert isinstance(job.work, StreamSettings)
            read = ReplayFiles(job.replay, job.work.windowing, waits=job.waits_for_all_rows)
            rows, unread = pipeline | read.with_rejects()
        else:
            messages = pipeline | ReadMessages(job.source, connector, job.start)
            rows, unread = messages | DecodeMessages(job.decoder).with_rejects()
        if isinstance(job.work, Model):
            lines = _assigned(rows, unread, job.work)
        else:
            lines = _clustered(rows, unread, job.work, job)
        _ = lines | "Lines" >> beam.Flatten() | WriteLines(job.destinations, folders, connector)


def _clustered(
    rows: beam.PCollection, unread: beam.PCollection, settings: StreamSettings, job: StreamJob
) -> list[beam.PCollection]:
    size, slide, lateness, _ = (micros / 1e6 for micros in astuple(settings.windowing))
    half_life, warm_start, baseline = vars(settings.tracking).values()

    screen = ScreenRows(
        metric=settings.rphash.metric, outliers_of=baseline, keeps_usual=settings.keeps_usual
    )
    rows, unusable = rows | screen.with_rejects()
    keyed, unused = rows | "Key" >> beam.FlatMap(Block.by_key), [unread, unusable]
    if settings.is_keyed:
        kept = lifetime(half_life, settings.windowing.slide) / 1e6
        limit = LimitKeys(
            settings.max_keys, window=size, slide=slide, lateness=lateness, lifetime=kept
        )
        keyed, surplus = keyed | limit.with_rejects()
        unused.append(surplus)
    windowed, tardy = keyed | WindowRows.PerKey(size, slide, lateness=lateness).with_rejects()
    models, late = windowed | FitRPHash.PerKey(**asdict(settings.rphash)).with_rejects()
    tracked = models | TrackClusters.PerKey(
        half_life / 1e6, warm_start=warm_start, outliers_of=baseline
    )

    rejects = [*unused, tardy, late | "Late" >> in_global_window()] | "Unused" >> beam.Flatten()
    facts = (
        (job.replay.describe() if job.replay else {})
        if is_folder(job.destinations.output)
        else None
    )
    formatted = FormatWindows(facts, events=bool(job.destinations.events))
    lines = [(tracked, rejects) | formatted, rejects | beam.FlatMap(reject_lines)]
    if job.destinations.labels:
        labels = keyed | AssignLatest.PerKey(tracked, warm_start=warm_start)
        tables = labels | "Labels" >> beam.Map(lambda pair: live_labels_table(pair[1]))
        lines.append(tables | beam.FlatMap(table_lines))
    return lines


def _assigned(
    rows: beam.PCollection, unread: beam.PCollection, model: Model
) -> list[beam.PCollection]:
    labels, unusable = rows | AssignClusters(model, batched=True, counts_rows=True).with_rejects()
    rejects = (unread, unusable) | "Unused" >> beam.Flatten()
    tables = labels | "Labels" >> beam.Map(assignments_table)
    return [tables | beam.FlatMap(table_lines), rejects | beam.FlatMap(reject_lines)]


def _require_runnable(job: StreamJob, engine: Engine) -> None:
    if job.checkpoint or job.stop_after_idle is not None:
        raise InputError(
            "--checkpoint and --stop_after_idle are for runs without --runner; a runner has its own checkpoints"
        )
    if job.source == "-":
        raise InputError("standard input is streamed on this machine; leave out --runner")
    for place in (job.source, *job.destinations.places()):
        if place == "-" and not engine.is_one_machine:
            raise InputError("a cluster has no standard output; give a folder or a topic")
        if place and place.startswith("kafka:") and engine.is_one_machine:
            raise InputError(
                f"Beam's Kafka connector is not supported on {engine.runner}; "
                "use Flink, Dataflow or no --runner"
            )
        if place and place.startswith("pubsub:") and not engine.runs_on("Dataflow", "Direct"):
            raise InputError(
                f"Beam's Python Pub/Sub connector does not run on {engine.runner}; "
                "use DataflowRunner, or no --runner"
            )
