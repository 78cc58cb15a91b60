"""Every job's options, defined once for the command line and the templates.

This module loads neither Beam nor numba, so that `--help` is instant.
"""

import argparse
import difflib
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from subflock.models.errors import InputError
from subflock.models.p3c.settings import SQL_QUOTES
from subflock.models.p3c.settings import VARIANTS as P3C_VARIANTS
from subflock.models.rphash.settings import AUTO, METRICS, VARIANTS

_SECONDS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400


class Option(NamedTuple):
    """A name in capitals is positional. An option of type bool is a switch."""

    name: str
    help: str
    type: Callable[[str], Any] = str
    default: Any = None
    choices: tuple[str, ...] | None = None
    required: bool = False
    local: bool = False  # Whether it is only for runs on this machine, and so in no template.
    binds: bool = False  # Whether a checkpoint made with another value is refused.


class Job(NamedTuple):
    help: str
    options: list[Option]
    on_beam: bool = True


def duration(text: str) -> int:
    """Microseconds, from `250ms`, `60s`, `5m`, `1h` or `7d`. A bare number is seconds."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+)(ms|s|m|h|d)?", text.strip())
    if not match or (seconds := float(match[1]) * _SECONDS[match[2] or "s"]) > _LONGEST:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a duration such as 250ms, 60s, 5m, 1h or 7d, up to ten years"
        )
    return round(seconds * 1e6)


def names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(",") if name.strip())


def count(text: str) -> int:
    """A whole number, which may be written as 1e6 or 1_000_000."""
    try:
        if float(text) >= 0 and float(text).is_integer():
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")


def cluster_count(text: str) -> int | str:
    try:
        return AUTO if text == AUTO else count(text)
    except argparse.ArgumentTypeError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number or auto") from None


def _binding(*options: Option) -> list[Option]:
    return [option._replace(binds=True) for option in options]


def unknown_flag(word: str, known: Sequence[str]) -> InputError:
    if not word.startswith("-"):
        return InputError(
            f"unexpected argument {word!r}; put a glob in quotes, and join lists with commas"
        )
    flag = word.partition("=")[0]
    close = [name for name in known if name.startswith(flag)] or difflib.get_close_matches(
        flag, known, 1
    )
    return InputError(
        f"there is no option {flag}" + (f"; did you mean {close[0]}?" if close else "")
    )


INPUT = Option("INPUT", "a file, folder or glob on any Beam filesystem")
MODEL = Option("MODEL", "a model.avro, or the folder of a run")
OUTPUT = Option(
    "output",
    "the folder for the results; an earlier result of ours there is replaced",
    required=True,
)
SEED = Option("seed", "the same files and seed give the same clusters", int, 0)
COLUMNS = [
    Option(
        "columns",
        "the columns to cluster on: names or patterns, with commas",
        names,
        (),
        binds=True,
    ),
    Option(
        "exclude", "columns to leave out: names or patterns, with commas", names, (), binds=True
    ),
    Option(
        "vector_field",
        "the field that holds each row's vector; a.b.c reaches a nested one",
        binds=True,
    ),
    Option("id_field", "the field to copy into assignments as `id`"),
    Option(
        "missing",
        "whether rows with empty cells are kept; auto does if they are common, or for P3C+",
        default="auto",
        choices=("auto", "keep", "reject"),
    ),
    Option(
        "decimal_mark",
        "for text in which values such as 1.512 do not show it",
        default="auto",
        choices=("auto", "point", "comma"),
    ),
]
WEIGHT_FIELD = Option("weight_field", "the field that holds each row's weight")
TEXT = [
    Option("text_field", "the field of text from which clusters get examples and keywords"),
    Option(
        "embed",
        "makes each vector from --text_field: a Sentence Transformers model's name or folder",
        binds=True,
    ),
]
RPHASH = _binding(
    Option("clusters", "how many clusters, or auto", cluster_count, required=True),
    Option("variant", "paper is the method as published", default="adaptive", choices=VARIANTS),
    Option("metric", "cosine ignores each row's length", default="euclidean", choices=METRICS),
    Option("scale", "divide each column by its standard deviation", bool),
    Option("noise", "leave scattered rows out of the clusters, as -1; auto implies it", bool),
    WEIGHT_FIELD,
    SEED,
)
TRACKING = [
    Option(
        "half_life",
        "how fast clusters forget; one silent for four dies. By default three windows",
        duration,
    ),
    Option(
        "key_field",
        "the field, such as a tenant, for each value of which there is a model",
        binds=True,
    ),
    Option("max_keys", "how many keys may be live; rows of further ones are rejected", count, 1000),
    Option("labels", "a folder, a topic or - for each row's cluster as it arrives"),
    Option("events", "a folder, a topic or - for the events alone, as one small line each"),
    Option("warm_start", "a saved model whose clusters and ids to start from"),
    Option(
        "outliers_of",
        "a saved model; only its outliers, and what is new among its rows, are clustered",
    ),
]
FILE_JOB = [
    OUTPUT,
    *COLUMNS,
    Option(
        "keep_columns",
        "the input's columns to copy into assignments: names or patterns, with commas; '*' is all",
        names,
        (),
    ),
    Option(
        "output_format",
        "the format of the assignments",
        default="parquet",
        choices=("parquet", "avro", "csv", "jsonl"),
    ),
    Option(
        "parts",
        "shares to cut the input into; by default one on this machine, else one for each 256 MB",
        count,
    ),
]
TEXT_OR_JSON = Option("format", "how to print it", default="text", choices=("text", "json"))
NO_ASSIGN = Option("no_assign", "skip the pass that writes each row's cluster", bool)
TIME_FIELD = [
    Option(
        "time_field",
        "the field that holds the event time; by default one named so, else the arrival time",
        binds=True,
    ),
    Option(
        "time_unit",
        "the unit of numeric times",
        default="s",
        choices=("s", "ms", "us", "ns"),
        binds=True,
    ),
]
EVENT_TIME = [
    Option("window", "the length of a window, in event time", duration, "60s"),
    Option("slide", "how often a window starts; by default when the last one ends", duration),
    Option(
        "lateness",
        "how long a window waits for late rows; by default a tenth of it, up to 5s, "
        "and in a replay for all of them",
        duration,
    ),
    *TIME_FIELD,
]
KAFKA_CONFIG = Option(
    "kafka_config", "a properties file of Kafka client settings, such as SASL and TLS"
)
MESSAGE_FORMAT = Option(
    "message_format",
    "confluent is Avro with a schema registry",
    default="json",
    choices=("json", "avro", "confluent", "float32"),
)
DECODING = [
    MESSAGE_FORMAT,
    Option("schema", "the .avsc file of Avro messages"),
    Option("schema_registry", "the URL of the registry of Confluent messages"),
    KAFKA_CONFIG,
]
MESSAGES = [
    *DECODING,
    Option(
        "start",
        "where to start in a Kafka topic, without a checkpoint",
        default="earliest",
        choices=("earliest", "latest"),
    ),
    Option(
        "rejects",
        "a folder or topic for rejected and late rows; by default the output folder, else the log",
    ),
    Option(
        "checkpoint", "a local folder from which a stopped or killed stream carries on", local=True
    ),
    Option(
        "stop_after_idle",
        "close the open windows and exit after this long without a row",
        duration,
        local=True,
    ),
    Option(
        "expansion_service",
        "with --runner, the host:port or jar that expands Beam's Kafka connector",
    ),
]

JOBS = {
    "demo": Job(
        "run both algorithms on generated data, offline, and leave a report",
        [
            Option("output", "the folder for the data and the results", default="subflock-demo"),
            SEED,
        ],
        on_beam=False,
    ),
    "inspect": Job(
        "show the format, and which columns would be used and why",
        [
            Option(
                "INPUT",
                "files, a kafka:// or pubsub:// address, whose position does not move, or -",
            ),
            *COLUMNS,
            WEIGHT_FIELD,
            *TIME_FIELD,
            *DECODING,
            TEXT_OR_JSON,
        ],
        on_beam=False,
    ),
    "rphash": Job(
        "cluster files with streamingRPHash",
        [
            INPUT,
            *RPHASH,
            *TEXT,
            Option("refine", "further passes of k-means over all the rows", count, 0),
            *FILE_JOB,
            NO_ASSIGN,
        ],
    ),
    "p3c": Job(
        "find clusters in a few columns of a table with P3C+, as rules",
        [
            INPUT,
            Option(
                "variant",
                "all but adaptive are as published",
                default="adaptive",
                choices=P3C_VARIANTS,
            ),
            SEED,
            *FILE_JOB,
            NO_ASSIGN,
        ],
    ),
    "stream": Job(
        "follow the clusters of a stream from window to window",
        [
            Option(
                "SOURCE",
                "kafka://host:port/topic, pubsub://projects/P/subscriptions/S, - or files to replay",
            ),
            *RPHASH,
            *TEXT,
            Option(
                "output",
                "a folder, a kafka:// or pubsub:// topic, or - to print each window",
                required=True,
            ),
            *EVENT_TIME,
            *TRACKING,
            *MESSAGES,
            *COLUMNS,
        ],
    ),
    "assign": Job(
        "label the rows of files or of a stream with a saved model",
        [MODEL, INPUT, *TEXT, *FILE_JOB, *MESSAGES],
    ),
    "show": Job(
        "print a saved model",
        [
            MODEL,
            Option("format", "how to print it", default="text", choices=("text", "json", "sql")),
            Option(
                "dialect", "how SQL quotes names", default="standard", choices=tuple(SQL_QUOTES)
            ),
        ],
        on_beam=False,
    ),
    "evaluate": Job(
        "score a run against known labels",
        [
            Option("DIR", "the folder of a run on files, which are read again"),
            Option(
                "label_field", "the input's column of true labels; -1 is noise", default="label"
            ),
            Option(
                "truth",
                "true subspaces, as an OpenSubspace .true file or in the form that generate writes",
            ),
            *TEXT,
            TEXT_OR_JSON,
        ],
        on_beam=False,
    ),
    "report": Job(
        "draw a run as one HTML page, DIR/report.html",
        [Option("DIR", "the folder of a run, or a folder of such folders")],
        on_beam=False,
    ),
    "generate": Job(
        "write synthetic data with known clusters",
        [
            Option(
                "output",
                "a .parquet, .avro, .csv, .jsonl or .npy file, a topic, or - for JSON lines",
                required=True,
            ),
            Option(
                "kind",
                "round clusters for RPHash, or the P3C+ paper's boxes",
                default="gaussian",
                choices=("gaussian", "subspace"),
            ),
            Option("rows", "how many rows", count, 100_000),
            Option("dimensions", "how many columns", count, 50),
            Option("clusters", "how many clusters", count, 5),
            Option("noise", "the share of rows that are uniform noise", float, 0.0),
            Option(
                "sigma", "a box's spread, as a share of its width; 4 is nearly flat", float, 0.25
            ),
            Option(
                "rate", "rows for each second of event time; a topic gets them at that pace", float
            ),
            MESSAGE_FORMAT._replace(help="for a topic", choices=("json", "float32")),
            KAFKA_CONFIG,
            Option("drift", "how far each centre moves in a minute, in cluster radii", float, 0.0),
            SEED,
        ],
        on_beam=False,
    ),
}


def own_flags(command: str) -> list[str]:
    return [f"--{option.name}" for option in JOBS[command].options if option.name.islower()]
