"""What a column's name says of it, word by word, however the words are joined."""

import re
from collections.abc import Collection

# A field that only this envelope has, and the field that holds its payload.
_ENVELOPES = {
    "source.connector": "after",  # Debezium.
    "op": "after",
    "specversion": "data",  # CloudEvents.
    "operationType": "fullDocument",  # MongoDB's change streams.
}
_WORDS_ENDING_IN_ID = (
    r"\w*(acid|valid|paid|grid|lipid|oid|fluid|liquid)|humid|solid|hybrid|covid|[abkm]id"
)
_TELEMETRY = r"(^|\.)((resource|scope|status)\.|(flags|kind|start_?[tT]ime\w+)$)"
_OWNERS = "client|customer|cust|user|member|account|acct|order|invoice|serial|phone|card|ticket"
_NUMBER = "(num|number|no|nr)"

ID = re.compile(
    rf"(.* )?((?!({_WORDS_ENDING_IN_ID})$)\w*id|({_OWNERS}) ?{_NUMBER})"
    rf"|key|index|idx|row ?({_NUMBER}|names?)?"
)
# An id only if no two rows share a value, since `education num` is a measurement.
LIKE_AN_ID = re.compile(r".+(num|number|key| no| nr)")
INDEX = re.compile(r"unnamed 0( \d+)?|index level \d+")
VECTOR = re.compile(r"(.* )?(embeddings?|emb|vectors?|vec)")
LABEL = re.compile(r"labels?|class|target|cluster")
EVENT_TIME = re.compile(r"(payload )?(time|timestamp|event time|ts( [mun]s)?|time unix nano)")
TIME = re.compile(r"(.* )?(\w*time|timestamp|ts|date|epoch|created|updated|modified|unix|at)( .*)?")
# Of whole numbers that a log, a broker or a tracer adds to a record.
BOOKKEEPING = re.compile(
    rf"(.* )?((seq|sequence) ?{_NUMBER}?|offset|partition|lsn|scn|xmin|(schema|row) version"
    r"|severity number|dropped \w+ count|aggregation temporality|trace flags|timestamp [ti])"
    r"|(meta |metadata |header )?(version|revision)"
)


def words(name: str) -> str:
    """`timeUnixNano`, `TIME_UNIX_NANO` and `time.unix-nano` all give "time unix nano"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def in_envelope(names: Collection[str]) -> set[str]:
    """The fields that wrap a record and are no part of it."""
    found = {name for name in names if re.search(r"(^|\.)(__(?!index)|_version$|_seq)", name)}
    for root in ("", "payload."):  # Kafka Connect wraps a record once more.
        for mark, payload in _ENVELOPES.items():
            inside = {name for name in names if f"{name}.".startswith(f"{root}{payload}.")}
            if inside and root + mark in names:
                found |= set(names) - inside
    if any(words(name).endswith("time unix nano") for name in names):  # OpenTelemetry.
        found |= {name for name in names if re.search(_TELEMETRY, name)}
    return found
