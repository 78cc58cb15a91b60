"""Whether memory, the checkpoint and the pace stay flat over a long stream."""

import tempfile
from pathlib import Path

from benchmarks.findings import Findings, Table, figure
from benchmarks.sections import Scale
from benchmarks.soak import soaked


def run(scale: Scale) -> Findings:
    windows = 200 if scale.quick else 10_000
    with tempfile.TemporaryDirectory() as folder:
        stretches = soaked(windows, Path(folder))
    rows = [
        [
            f"{tenth * windows // 10:,}",
            figure(stretch.resident_megabytes, " MB"),
            figure(stretch.checkpoint_kilobytes, " kB"),
            figure(stretch.milliseconds_a_window, " ms"),
            stretch.events,
        ]
        for tenth, stretch in enumerate(stretches, 1)
    ]
    yield Table("soak", ["Up to window", "Memory", "Checkpoint", "A window takes", "Events"], rows)
