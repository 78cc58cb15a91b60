"""How steady ids are on real data, which held-out classes are born, and a soak of the command."""

import io
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from subflock.models.block import Block
from subflock.models.rphash.model import RPHashModel
from subflock.models.rphash.settings import ClusterCount, RPHashSettings
from subflock.models.rphash.steps import first_step
from subflock.models.steps import PassAccumulator
from subflock.models.synthetic import GaussianClusters
from subflock.models.tracking.keyed import KeyedTrackers, TrackingSettings

WINDOW = 3000


def tracked(
    windows: Iterable[np.ndarray], clusters: ClusterCount, metric: str
) -> Iterator[RPHashModel]:
    step: Any = first_step(RPHashSettings(n_clusters=clusters, metric=metric))
    fleet = KeyedTrackers(TrackingSettings(3 * 10**6))
    for at, rows in enumerate(windows):
        scan = PassAccumulator().add_strictly(step, Block(rows))
        yield fleet.update(None, step.coreset_of(scan), at * 10**6, (at + 1) * 10**6)


def steadiness(rows: np.ndarray, clusters: ClusterCount, metric: str) -> tuple[list[float], int]:
    """The share of each window's rows that keep their id, and the events after five windows."""
    windows = np.split(np.random.default_rng(0).permutation(rows)[: 20 * WINDOW], 20)
    models = list(tracked(windows, clusters, metric))
    kept = [
        np.mean(old.assign(window) == new.assign(window))
        for (old, new), window in zip(pairwise(models), windows[1:], strict=True)
    ]
    return kept, sum(len(model.events) for model in models[5:])


def newborn_purity(rows: np.ndarray, classes: np.ndarray, held: int, metric: str) -> float:
    """A class is held out of eight windows. Its largest share of a cluster born in the next two."""
    order = np.random.default_rng(0).permutation(len(rows))
    (before, after), (known, truth) = (np.split(a[order], [10 * WINDOW]) for a in (rows, classes))
    windows = [*np.split(before[known != held][: 8 * WINDOW], 8), *np.split(after[: 2 * WINDOW], 2)]
    models = list(tracked(windows, "auto", metric))
    born = [e["cluster"] for model in models[8:] for e in model.events if e["type"] == "born"]
    labels = models[-1].assign(after)
    return max((np.mean(truth[labels == new] == held) for new in born), default=0)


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
