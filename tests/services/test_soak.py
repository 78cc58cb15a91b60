import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.soak import soaked
from tests.sizes import largest_values
from tests.support import COMMAND


@pytest.mark.long
def test_ten_thousand_windows_leave_memory_and_checkpoint_flat(tmp_path):
    _, early, *_, last = stretches = soaked(10_000, tmp_path)
    assert last.resident_megabytes < 1.15 * early.resident_megabytes
    assert (
        max(stretch.checkpoint_kilobytes for stretch in stretches) < 2 * early.checkpoint_kilobytes
    )
    assert all(8 <= stretch.events <= 16 for stretch in stretches)


@pytest.mark.long
@pytest.mark.parametrize("is_stream", [False, True])
def test_a_million_wide_rows_in_a_window_make_no_value_over_50_mb(is_stream):
    sizes, model = largest_values(1_000_000, is_stream=is_stream)
    assert max(sizes.values()) < 50e6, sizes
    assert model.rows.used == 1_000_000


@pytest.mark.long
def test_a_thousand_keys_of_wide_rows_stay_under_one_and_a_half_gigabytes(tmp_path):
    rng, keys, per_key = np.random.default_rng(0), 1000, 150
    centers = 3 * rng.standard_normal((3, 1536), np.float32)
    for minute in range(3):
        count = keys * per_key
        rows = centers[rng.integers(3, size=count)] + rng.standard_normal((count, 1536), np.float32)
        table = pa.table(
            {
                "time": 60 * minute + np.arange(count) * 59 / count,
                "site": np.arange(count) % keys,
                "vector": pa.FixedSizeListArray.from_arrays(rows.ravel(), 1536),
            }
        )
        pq.write_table(table, tmp_path / f"{minute}.parquet", row_group_size=2000)
    job = [
        *COMMAND,
        "stream",
        tmp_path / "*.parquet",
        "--clusters=3",
        "--key_field=site",
        f"--output={tmp_path / 'out'}",
        f"--checkpoint={tmp_path / 'state'}",
    ]
    # A child's peak starts from its parent's, so a small process stands between.
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    printed = subprocess.check_output([COMMAND[0], "-c", script, *job], text=True)
    assert "3,000 windows; 450,000 rows read: 450,000 used" in printed
    assert int(printed.split()[-1]) * 1024 < 1.5e9
