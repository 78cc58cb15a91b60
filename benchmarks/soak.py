"""A soak of the stream command."""

import io
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from subflock.models.synthetic import GaussianClusters


class Stretch(NamedTuple):
    """A tenth of a soak."""

    resident_megabytes: float
    checkpoint_kilobytes: float
    milliseconds_a_window: float
    events: int


def soaked(windows: int, folder: Path) -> list[Stretch]:
    """Five drifting clusters in 10% noise. Every 200 windows one gives way to a new one."""
    rng, rows = np.random.default_rng(0), 200
    world = GaussianClusters.random(5, 16, rng)
    flags = ["--clusters=auto", "--window=1s", "--lateness=0s", f"--checkpoint={folder / 'state'}"]
    command = [
        sys.executable,
        "-m",
        "subflock",
        "stream",
        "-",
        *flags,
        f"--output={folder / 'out'}",
    ]
    stretches, seen = [], set()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as job:
        assert job.stdin
        for first in range(0, windows, windows // 10):
            lines = io.BytesIO()
            for at in range(first, first + windows // 10):
                world.centers[:] += 0.01 * rng.standard_normal(world.centers.shape)
                if at % 200 == 199:
                    world.centers[at // 200 % 5] = 3 * rng.standard_normal(16)
                for row in world.draw(rows, 0.1, rng)[0].tolist():
                    lines.write(orjson.dumps({"time": at, "vector": row}) + b"\n")
            started, results = time.monotonic(), []
            job.stdin.write(lines.getvalue())
            job.stdin.flush()
            while len(results) < windows // 10 - (not first):
                time.sleep(0.05)
                assert job.poll() is None
                for path in set((folder / "out").glob("windows-*")) - seen:
                    seen.add(path)
                    results += map(orjson.loads, path.read_bytes().splitlines())
            pace = (time.monotonic() - started) / len(results) * 1e3
            pages = int(Path(f"/proc/{job.pid}/statm").read_text().split()[1])
            saved = (folder / "state" / "checkpoint.avro").stat().st_size
            events = sum(len(result["events"]) for result in results)
            stretches.append(Stretch(pages * 4096 / 1e6, saved / 1e3, pace, events))
    return stretches
