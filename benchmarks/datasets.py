"""Public data for the benchmarks, built once into a cache outside the project.

Fashion-MNIST is Zalando Research's (MIT licence), read from Debian's `dataset-fashion-mnist`.
The text embeddings are Debian's package descriptions through `all-MiniLM-L6-v2`.
"""

import gzip
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_matrix
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import peers
from subflock.io.columns.texts import embedded

CACHE = Path(os.environ.get("SUBFLOCK_BENCH_CACHE", Path.home() / ".cache" / "subflock-bench"))
FASHION = Path("/usr/share/datasets/fashion-mnist")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = ("banking", "clinc", "news")  # In the folder that `SUBFLOCK_TEST_DATA` names.

Labelled = tuple[np.ndarray, np.ndarray]


def fashion_mnist() -> Labelled:
    """70,000 x 784 pixels and their ten classes."""

    def read(kind: str, header: int) -> np.ndarray:
        parts = [
            gzip.decompress((FASHION / f"{part}-{kind}").read_bytes()) for part in ("train", "t10k")
        ]
        return np.concatenate([np.frombuffer(part, np.uint8, offset=header) for part in parts])

    images = read("images-idx3-ubyte.gz", 16).reshape(-1, 784).astype(np.float32)
    return images, read("labels-idx1-ubyte.gz", 8)


def shifted_fashion_mnist() -> np.ndarray:
    """350,000 x 784 (1.1 GB): each image and its four one-pixel shifts, shuffled."""
    images = fashion_mnist()[0].reshape(-1, 28, 28)
    shifts = [np.roll(images, step, axis) for step in (-1, 1) for axis in (1, 2)]
    rows = np.concatenate([images, *shifts]).reshape(-1, 784)
    return rows[np.random.default_rng(0).permutation(len(rows))]


def text_embeddings() -> Labelled:
    """About 63,000 x 384 unit vectors, labelled with each package's Debian section."""
    return _cached("text-embeddings", _embed_package_descriptions)


def embedded_texts(name: str) -> Labelled:
    """One of `TEXTS` as unit vectors, with its publisher's classes."""
    table = _texts(name)
    return _cached(name, lambda: _embedded(table.text, table.label))


def tfidf(count: int) -> tuple[csr_matrix, np.ndarray]:
    """So many short texts as TF-IDF rows of up to 100,000 words and word pairs, and their classes.

    They are Debian's package descriptions, and the texts in the folder `SUBFLOCK_TEST_DATA`.
    """
    texts = [(package["Description"], package["Section"]) for package in _packages()]
    for name in TEXTS:
        texts += [(row.text, f"{name} {row.label}") for row in _texts(name).itertuples()]
    chosen = np.random.default_rng(0).permutation(len(texts))[:count]
    words, classes = zip(*(texts[at] for at in chosen), strict=True)
    rows = TfidfVectorizer(ngram_range=(1, 2), max_features=100_000).fit_transform(words)
    return rows, np.unique(classes, return_inverse=True)[1]


# By name, each with the metric that suits it.
REAL = {
    "Fashion-MNIST": (fashion_mnist, "euclidean"),
    "Text embeddings": (text_embeddings, "cosine"),
}


def _cached(name: str, build: Callable[[], Labelled]) -> Labelled:
    path = CACHE / f"{name}.npz"
    if not path.exists():
        rows, labels = build()
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(path, rows=rows, labels=labels)
    with np.load(path) as saved:
        return saved["rows"], saved["labels"]


def _packages() -> list[dict[str, str]]:
    listing = subprocess.run(["apt-cache", "dumpavail"], capture_output=True, text=True, check=True)
    return [
        dict(line.split(": ", 1) for line in stanza.splitlines() if ": " in line)
        for stanza in listing.stdout.strip().split("\n\n")
    ]


def _texts(name: str) -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["SUBFLOCK_TEST_DATA"], "texts", f"{name}.csv.gz"))


def _embed_package_descriptions() -> Labelled:
    packages = pd.DataFrame(_packages()).sample(frac=1, random_state=0)
    return _embedded(packages.Description, packages.Section)


def _embedded(texts: pd.Series, classes: pd.Series) -> Labelled:
    peers.install("sentence-transformers")
    rows = embedded(pa.array(texts.tolist()), ENCODER)[0]
    return rows, np.unique(classes, return_inverse=True)[1]
