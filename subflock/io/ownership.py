"""Which files in a folder a run of ours is known to have written."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

import orjson

from subflock.io.formats.files import join, listing, read_bytes, wrap_read_errors
from subflock.models.stored.codecs import plain, record
from subflock.models.stored.models import MODEL_FILE

MANIFEST_FILE = ".subflock-manifest"
CLUSTERS_FILE = "clusters.json"
REPORT_FILE = "report.html"
# The run of a stream's folder, or of a checkpoint, from before there were manifests.
UNNAMED_RUN = "format-1"

MODEL_FILES = r"model\.avro|clusters\.json"
FILE_SHARD = r"(assignments|rejects)-\d{5}-of-(\d{5})\.(parquet|avro|csv|jsonl)"
# A local stream numbers its files. A runner names them by window, or by 20 random digits.
STREAM_FILE = (
    r"(windows|events|rejects|late|assignments)-"
    r"(?:(?P<sequence>0\d{9})(-\d+)?|\d{20}|\d{8}T[\d.]+Z[-0-9a-f]*)"
    r"\.(parquet|avro|csv|jsonl)|model-.*-[0-9a-f]{12}\.avro"
)
STREAM_NAMES = f"{MODEL_FILES}|{STREAM_FILE}"
ANY_RESULT = re.compile(rf"{MODEL_FILES}|{FILE_SHARD}|{STREAM_FILE}|report\.html")


def shard_names(extension: str) -> str:
    """A pattern for the shards that a file job may write."""
    return rf"assignments-\d{{5}}-of-\d{{5}}\.{extension}|rejects-\d{{5}}-of-\d{{5}}\.jsonl"


@dataclass(frozen=True)
class Manifest:
    """What a folder holds. Files are given by name, with their sizes."""

    run: str = ""
    is_history: bool = False  # Of a live or checkpointed stream. It grows, so it lists no files.
    # If it holds only a stream's rejects or labels: that stream's output.
    beside: str | None = None
    files: dict[str, int] = field(default_factory=dict)
    # While a result is moved in: each file's draft, and the earlier result that it replaces.
    drafts: dict[str, str] = field(default_factory=dict)
    replaced: dict[str, int] = field(default_factory=dict)


MANIFEST = record(Manifest, plain("run is_history beside files drafts replaced"))


def read_manifest(path: str) -> Manifest:
    with wrap_read_errors(path):
        return MANIFEST.decode(orjson.loads(read_bytes(path)))


def contents(folder: str, manifest_file: str = MANIFEST_FILE) -> tuple[Manifest, list[str]]:
    """The manifest, with the files that are there as we left them; and the names of all others."""
    present = listing(folder)
    if manifest_file in present:
        manifest = read_manifest(join(folder, manifest_file))
        ours = {name for name, size in manifest.files.items() if present.get(name) == size}
        if manifest.is_history:
            ours = _matching(STREAM_NAMES, present)
    elif manifest_file == MANIFEST_FILE:
        manifest, ours = _recognized(folder, present)
    else:
        manifest, ours = Manifest(), set()
    if manifest_file == MANIFEST_FILE and REPORT_FILE in present and _is_our_report(folder):
        ours.add(REPORT_FILE)
    files = {name: present[name] for name in sorted(ours)}
    return replace(manifest, files=files), sorted(present.keys() - ours)


def _recognized(folder: str, present: dict[str, int]) -> tuple[Manifest, set[str]]:
    """A result with no manifest, from an earlier release or copied by hand, is known by content."""
    described, has_model = {}, False
    with suppress(OSError, ValueError, TypeError):
        if {CLUSTERS_FILE, MODEL_FILE} <= present.keys():
            described = dict(orjson.loads(read_bytes(join(folder, CLUSTERS_FILE))))
            has_model = b"subflock.sha256" in read_bytes(join(folder, MODEL_FILE), 1 << 13)
    has_model = has_model and {"algorithm", "rows", "columns", "clusters"} <= described.keys()
    ours = {CLUSTERS_FILE, MODEL_FILE} if has_model else set()
    if streamed := _matching(STREAM_FILE, present):
        return Manifest(UNNAMED_RUN, is_history=True), ours | streamed
    series: dict[str, dict[tuple[str, ...], set[str]]] = defaultdict(lambda: defaultdict(set))
    for name in present if has_model else ():
        if found := re.fullmatch(FILE_SHARD, name):
            series[found[1]][found.groups()].add(name)
    # A run writes one series of each kind. Of two, one is a user's copy, and we cannot tell which.
    return Manifest(), ours.union(
        *(s for kind in series.values() if len(kind) == 1 for s in kind.values())
    )


def _matching(pattern: str, names: dict[str, int]) -> set[str]:
    return set(filter(re.compile(pattern).fullmatch, names))


def _is_our_report(folder: str) -> bool:
    return " · subflock</title>".encode() in read_bytes(join(folder, REPORT_FILE), 1 << 11)
