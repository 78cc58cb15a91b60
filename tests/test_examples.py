"""Each example runs as its docstring says, and shows what it claims to."""

import re
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_a_database_agrees_with_the_model():
    assert int(re.search(r"agree on (\d+)%", example("segments_to_sql"))[1]) >= 95


def test_outliers_become_a_few_incidents(public_data, tmp_path):
    out = example("network_anomalies", public_data / "nslkdd-test.txt.gz", tmp_path)
    headline, *incidents = out.splitlines()
    assert 2000 < int(headline.split()[0].replace(",", "")) < 10_000  # Of 17,688 rows.
    assert 3 <= len(incidents) <= 40
    assert incidents[0].endswith("(labelled neptune)")
    assert (tmp_path / "incidents" / "report.html").exists()


def test_the_transforms_in_a_pipeline_of_ones_own():
    out = example("beam_pipeline")
    assert out.count("'born'") == out.count("WHEN") == 3
    assert sum(map(int, re.findall(r": (\d+) rows", out))) == 3000
