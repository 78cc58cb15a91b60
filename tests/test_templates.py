import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from apache_beam.yaml.yaml_transform import YamlTransform

from subflock import InputError, RPHash
from subflock.cli.engine import engine_of
from subflock.cli.parser import parse
from subflock.cli.templates import TEMPLATES, command_line, metadata
from subflock.transforms import yaml as our_yaml
from tests.support import run

ROOT = Path(__file__).parents[1]
DRY_RUN = [
    *(
        "--runner=DataflowRunner",
        "--dry_run=True",
        "--no_auth",
        "--project=example-project",
        "--region=us-central1",
    ),
    *(
        "--temp_location=gs://example/tmp",
        "--staging_location=gs://example/stage",
        "--sdk_location=container",
    ),
    *("--no_save_main_session", "--experiments=disable_logging_submission_environment"),
]
# Runs a launcher as Dataflow does, and prints the names in the graph that it would have submitted.
LAUNCH = """
import runpy, sys
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
submit = DataflowRunner.run_pipeline
def spy(*arguments):
    result = submit(*arguments)
    print("JOB", [t.unique_name for t in result.job.proto_pipeline.components.transforms.values()])
    return result
DataflowRunner.run_pipeline = spy
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.parametrize("template", TEMPLATES)
def test_metadata_is_what_the_options_define(template):
    """Write it again with `python -m subflock.cli.templates NAME`."""
    assert json.loads(
        (ROOT / f"templates/dataflow/{template}_metadata.json").read_text()
    ) == metadata(template)


def test_parameters_become_the_commands_options():
    flags = ["--source=-", "--clusters=3", "--scale=true", "--output=o", "--region=r"]
    options = parse(command_line("stream", flags))
    others = options.beam_flags
    assert (options.source, options.clusters, options.scale, others) == (
        "-",
        3,
        True,
        ["--region=r"],
    )
    assert not parse(command_line("stream", [*flags[:2], "--scale=false", *flags[3:]])).scale


@pytest.mark.parametrize(
    ("template", "parameters", "step"),
    [
        ("batch", ["--algorithm=rphash", "--clusters=3"], "FitRPHash"),
        ("batch", ["--algorithm=p3c", "--variant=mvb"], "EM11"),
        (
            "stream",
            [
                "--source=pubsub://projects/example-project/subscriptions/in",
                "--clusters=3",
                "--output=pubsub://projects/example-project/topics/out",
            ],
            "ReadFromPubSub",
        ),
    ],
)
def test_a_launcher_builds_one_dataflow_job_offline(tmp_path, template, parameters, step):
    np.save(tmp_path / "rows.npy", np.eye(3))
    files = [f"--input={tmp_path / 'rows.npy'}", f"--output={tmp_path / 'out'}"] * (
        template == "batch"
    )
    launcher = ROOT / f"templates/dataflow/launch_{template}.py"
    result = subprocess.run(
        [sys.executable, "-c", LAUNCH, launcher, *parameters, *files, *DRY_RUN],
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    (job,) = re.findall("JOB.*", result.stdout)
    assert step in job


def test_the_yaml_example_runs():
    command = [
        sys.executable,
        "-m",
        "apache_beam.yaml.main",
        "--yaml_pipeline_file=example.yaml",
        "--runner=FnApiRunner",
    ]
    result = subprocess.run(
        command, cwd=ROOT / "templates/yaml", capture_output=True, text=True, check=False
    )
    assert "[0.0,2.0]" in result.stderr, result.stderr


def test_yaml_passes_columns_through_and_routes_bad_rows(tmp_path):
    RPHash(2, random_state=0).fit([[0, 1], [0, 3], [9, 9]]).model_.save(tmp_path / "m.avro")
    rows = [
        {"name": "a", "score": 5, "v": [0.0, 2.0]},
        {"name": "b", "score": 6, "v": [1.0]},
        {"name": "c", "score": 7, "v": [9.0, 9.0]},
    ]
    errors = {"error_handling": {"output": "bad"}}
    spec = {
        "type": "composite",
        "transforms": [
            {"type": "Create", "config": {"elements": rows}},
            {
                "type": "AssignClusters",
                "input": "Create",
                "config": {"model": str(tmp_path / "m.avro")} | errors,
            },
            {"type": "FitP3C", "input": "Create", "config": errors},
        ],
        "output": {"labels": "AssignClusters", "bad": "AssignClusters.bad", "unfit": "FitP3C.bad"},
    }
    providers = {
        name: getattr(our_yaml, own)
        for name, own in [("AssignClusters", "Labels"), ("FitP3C", "P3CClusters")]
    }
    labels, bad, unfit = run(
        lambda p: tuple(
            (p | YamlTransform(yaml.safe_dump(spec, sort_keys=False), providers)).values()
        )
    )
    assert sorted((r.name, r.input_score, r.v, r.cluster, r.score) for r in labels) == [
        ("a", 5, [0, 2], 0, 0),
        ("c", 7, [9, 9], 1, 0),
    ]
    for (error,) in (bad, unfit):
        assert (error.element.name, error.msg) == ("b", "v has 1 values where 2 are expected")


def test_flags_of_a_job_server_pass_and_typos_do_not():
    command = ["p3c", "in", "--output=out", "--runner=FlinkRunner"]
    assert engine_of(parse([*command, "--enable_stable_input_drain", "--max_bundle_size", "9"]))
    with pytest.raises(InputError, match="did you mean --variant"):
        engine_of(parse([*command, "--varaint=mvb"]))


def test_flink_files_checkpoint_and_use_flags_that_exist():
    for name in ("compose.yaml", "flink-deployment.yaml"):
        assert "execution.checkpointing.interval" in str(
            yaml.safe_load((ROOT / "templates/flink" / name).read_text())
        )
    flags = re.findall(r"--\w+=[\w.]+", (ROOT / "templates/flink/build_jar.sh").read_text())
    assert engine_of(parse(["p3c", "in", "--output=out", *flags])).runs_on("Flink")


def test_every_file_names_the_same_beam():
    (version,) = re.findall(r"apache-beam==(\S+)", (ROOT / "requirements.txt").read_text())
    files = [*ROOT.glob("templates/*/Dockerfile"), ROOT / "tests/services/pom.xml"]
    assert {
        found
        for file in files
        for found in re.findall(r"(?:_sdk:|<beam.version>)([\d.]+)", file.read_text())
    } == {version}
