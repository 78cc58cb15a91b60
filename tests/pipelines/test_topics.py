"""--text_field, --embed and --events, through the commands and the transforms."""

import json
import os
import subprocess
import sys

import apache_beam as beam
import numpy as np
import pytest

import subflock as library
from subflock.transforms import AssignClusters, FitRPHash
from tests.posts import VECTORS, VOCABULARY, WORDS, is_about, posts
from tests.support import assignments, description, json_lines, run, same_partition, story


def all_bytes(*folders):
    return b"".join(path.read_bytes() for f in folders for path in f.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A real model of the library's, which takes the mean of `VECTORS`."""
    library = pytest.importorskip("sentence_transformers", reason="needs the extra `text`")
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({w: n for n, w in enumerate(VOCABULARY)}, "the"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    folder = tmp_path_factory.mktemp("models") / "words"
    library.SentenceTransformer(modules=[StaticEmbedding(tokenizer, VECTORS)]).save(str(folder))
    return folder


@pytest.mark.parametrize("clusters", ["auto", 4])
@pytest.mark.parametrize("parts", [1, 3])
def test_a_files_clusters_have_keywords_and_examples(subflock, tmp_path, clusters, parts):
    posts(outage_from=0, rows=900).to_parquet(tmp_path / "in.parquet", row_group_size=500)
    flags = ["--clusters", clusters, "--parts", parts, "--output", tmp_path / "out"]
    out = subflock("rphash", tmp_path / "in.parquet", "--text_field=text", *flags).out
    found = description(tmp_path / "out")["clusters"]
    assert len(found) == 4
    assert all(any(is_about(topic, cluster) for cluster in found) for topic in WORDS)
    assert library.load(tmp_path / "out").clusters() == found
    assert ", ".join(found[0]["keywords"]) in out
    assert found[0]["examples"][2] in subflock("show", tmp_path / "out").out


@pytest.mark.parametrize("clusters", ["auto", 5])
def test_a_birth_says_what_it_is_about(subflock, tmp_path, clusters):
    posts().to_parquet(tmp_path / "in.parquet")
    flags = [
        "--text_field=text",
        "--clusters",
        clusters,
        "--events=-",
        "--output",
        tmp_path / "out",
    ]
    result = subflock("stream", tmp_path / "in.parquet", *flags)
    lines = list(map(json.loads, result.out.splitlines()))
    (birth,) = (line for line in lines if line["type"] == "born" and not line["initial"])
    assert is_about("outage", birth)
    assert (birth["end"], birth["key"]) == ("1970-01-01T00:05:00Z", None)
    assert birth["size"] == np.sum(posts()[800:1000].label == "outage")
    assert f"born: {birth['cluster']}, about {birth['keywords'][0]}" in result.err
    events = [e for window in json_lines(tmp_path / "out", "windows") for e in window["events"]]
    assert all(e.items() <= line.items() for e, line in zip(events, lines, strict=True))
    subflock("report", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    assert page.index(", ".join(birth["keywords"])) < page.index("<img")


def test_a_death_in_silence_says_what_has_ended(subflock, tmp_path):
    frame = posts(2)
    frame.loc[200:, "time"] += 3600
    frame.to_parquet(tmp_path / "in.parquet")
    places = ["--events", tmp_path / "events", "--output", tmp_path / "out"]
    subflock("stream", tmp_path / "in.parquet", "--text_field=text", "--clusters=auto", *places)
    deaths = [line for line in json_lines(tmp_path / "events", "events") if line["type"] == "died"]
    assert len(deaths) == 3
    assert all(map(is_about, WORDS, deaths))


def test_text_is_kept_only_while_the_option_names_it(subflock, tmp_path, monkeypatch):
    def stream(frame, *flags):
        frame.drop(columns="label").to_json(tmp_path / "in.jsonl", orient="records", lines=True)
        with (tmp_path / "in.jsonl").open() as lines:
            monkeypatch.setattr("sys.stdin", lines)
            places = ["--checkpoint", tmp_path / "state", "--output", tmp_path / "out"]
            subflock("stream", "-", "--clusters=auto", *places, *flags)

    stream(posts()[:400])
    assert b"invoice" not in all_bytes(tmp_path / "state", tmp_path / "out")
    stream(posts()[400:800], "--text_field=text")
    assert is_about("billing", description(tmp_path / "out")["clusters"][0])
    stream(posts()[800:])
    assert b"invoice" not in all_bytes(tmp_path / "state")
    assert "examples" not in description(tmp_path / "out")["clusters"][0]


def test_any_text_stays_text_and_stays_short(subflock, tmp_path):
    frame = posts(2)
    frame["text"] = "<script>\x1b[2J " + frame.text + " नमस्ते https://a.example/b " + "x" * 5000
    frame.loc[::7, "text"] = None
    frame.loc[frame.label == "billing", "text"] = frame.text.str.replace("नमस्ते", "भुगतान")
    frame.to_parquet(tmp_path / "in.parquet")
    flags = ["--text_field=text", "--clusters=3", "--output", tmp_path / "out"]
    out = subflock("rphash", tmp_path / "in.parquet", *flags).out
    first = description(tmp_path / "out")["clusters"][0]
    assert (first["keywords"][0], len(first["examples"][0])) == ("भुगतान", 300)
    assert description(tmp_path / "out")["rows"]["used"] == 400
    assert "\x1b" not in out
    subflock("report", tmp_path / "out")
    assert "<script>" not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--text_field=txet"], "did you mean 'text'"),
        (["--text_field=vector"], "not text"),
        (["--text_field=text", "--variant=paper"], "keeps no rows"),
        (["--embed=model"], "needs --text_field"),
        (["--embed=model", "--text_field=text", "--vector_field=vector"], "leave out"),
        (["--embed=model", "--text_field=text"], "the extra `text`"),
    ],
)
def test_mistakes_are_named(subflock, tmp_path, monkeypatch, flags, message):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    posts(1).to_parquet(tmp_path / "in.parquet")
    rest = ["--clusters=3", "--output", tmp_path / "out"]
    assert message in subflock("rphash", tmp_path / "in.parquet", *flags, *rest, fails=True).err


def test_raw_text_is_fitted_assigned_and_scored(subflock, tmp_path, encoder):
    frame = posts(3, outage_from=0).drop(columns="vector")
    frame.loc[5, "text"] = " "
    frame.to_csv(source := tmp_path / "in.csv", index=False)
    embed = ["--text_field=text", f"--embed={encoder}"]
    subflock("rphash", source, *embed, "--clusters=auto", "--output", tmp_path / "fit")
    assert description(tmp_path / "fit")["embed"] == library.load(tmp_path / "fit").embed
    assert library.load(tmp_path / "fit").embed == str(encoder)
    assert [(r["row"], r["reason"]) for r in json_lines(tmp_path / "fit", "rejects")] == [
        (5, "text is empty")
    ]
    assign = ["assign", tmp_path / "fit", source, "--output", tmp_path / "again"]
    subflock(*assign, *embed)
    assert same_partition(assignments(tmp_path / "again").cluster, frame.label.drop(5))
    assert (
        json.loads(subflock("evaluate", tmp_path / "fit", *embed, "--format=json").out)["ARI"] == 1
    )
    assert f"--embed {encoder}" in subflock(*assign, fails=True).err
    assert f"--embed {encoder}" in subflock(*assign, embed[0], "--embed=other", fails=True).err
    subflock("report", tmp_path / "fit")
    assert "could not be read" not in (tmp_path / "fit" / "report.html").read_text()


@pytest.mark.parametrize("quoted", [True, False])
def test_a_file_of_one_column_is_not_cut_at_spaces_or_commas(subflock, tmp_path, encoder, quoted):
    texts = [text.replace(" ", ", ", at % 3) for at, text in enumerate(posts(2).text)]
    texts[7] = f"#1 {texts[7]}"
    lines = [f'"{text}"' if quoted and "," in text else text for text in texts]
    (tmp_path / "in.csv").write_text("\n".join(["text", *lines]))
    flags = ["--text_field=text", f"--embed={encoder}", "--keep_columns=text", "--clusters=3"]
    subflock("rphash", tmp_path / "in.csv", *flags, "--output", tmp_path / "out")
    assert assignments(tmp_path / "out").text.tolist() == texts


def test_raw_text_gives_the_same_topics_here_and_on_a_runner(subflock, tmp_path, encoder):
    posts()[["time", "text"]].to_csv(source := tmp_path / "in.csv", index=False)
    flags = ["--text_field=text", f"--embed={encoder}", "--clusters=auto"]
    for name, runner in {"here": [], "runner": ["--runner=FnApiRunner"]}.items():
        places = ["--output", tmp_path / name, "--events", tmp_path / f"{name}-events"]
        subflock("stream", source, *flags, *places, *runner)
    assert story(json_lines(tmp_path / "here", "windows")) == story(
        json_lines(tmp_path / "runner", "windows")
    )
    events = json_lines(tmp_path / "runner-events", "events")
    assert events == json_lines(tmp_path / "here-events", "events")
    assert is_about("outage", events[-1])


def test_a_replay_of_raw_text_resumes_without_embedding_again(
    subflock, tmp_path, encoder, monkeypatch
):
    from sentence_transformers import SentenceTransformer

    flags = ["--text_field=text", f"--embed={encoder}", "--clusters=auto"]
    flags += ["--checkpoint", tmp_path / "state", "--output", tmp_path / "out"]
    (tmp_path / "in").mkdir()
    posts()[["time", "text"]][:800].to_csv(tmp_path / "in" / "1.csv", index=False)
    subflock("stream", tmp_path / "in", *flags)
    posts()[["time", "text"]][800:].to_csv(tmp_path / "in" / "2.csv", index=False)
    seen, encode = set(), SentenceTransformer.encode
    monkeypatch.setattr(
        SentenceTransformer,
        "encode",
        lambda model, texts, **options: seen.update(texts) or encode(model, texts, **options),
    )
    subflock("stream", tmp_path / "in", *flags)
    assert seen - {""} == set(posts().text[800:])
    assert description(tmp_path / "out")["rows"]["used"] == 1200


def test_the_transforms_embed_rows_of_ones_own(encoder):
    frame, text = posts(2), {"text_field": "text", "embed": str(encoder)}

    def build(pipeline):
        rows = pipeline | beam.Create(frame[["label", "text"]].to_dict("records"))
        models = rows | FitRPHash("auto", metric="cosine", **text)
        return models, rows | AssignClusters(models, **text)

    (model,), labels = run(build)
    assert all(map(is_about, WORDS, model.clusters()))
    assert same_partition([a.cluster for a in labels], [a.element["label"] for a in labels])


def test_the_readmes_job_announces_the_new_problem(subflock, tmp_path, public_data, monkeypatch):
    if not (model := os.environ.get("SUBFLOCK_TEST_ENCODER")):
        pytest.skip("SUBFLOCK_TEST_ENCODER does not name a folder with all-MiniLM-L6-v2")
    script = [sys.executable, "examples/support_tickets.py", public_data / "texts/banking.csv.gz"]
    with subprocess.Popen(script, stdout=subprocess.PIPE, text=True) as tickets:
        monkeypatch.setattr("sys.stdin", tickets.stdout)
        flags = ["--text_field=text", f"--embed={model}", "--clusters=auto", "--window=1h"]
        subflock("stream", "-", *flags, "--events", tmp_path, "--output", tmp_path)
    (news,) = (line for line in json_lines(tmp_path, "events") if not line["initial"])
    assert (news["type"], news["end"]) == ("born", "2026-01-01T11:00:00Z")
    assert "phone" in news["keywords"]
    assert len(description(tmp_path)["clusters"]) > 60
