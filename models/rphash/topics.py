"""What each cluster of texts is about: the words that set it apart, and a few of its texts."""

from typing import NamedTuple

import numpy as np

from subflock.models.model import NOISE

_KEYWORDS, _EXAMPLES = 6, 3  # As many as a reader takes in at a glance.
_NO_WORDS = (
    r"https?://\S+|\pL+n['\x{2019}]t\b|['\x{2019}](ll|re|ve)\b"  # Links, and English contractions.
)
_BETWEEN_WORDS = r"[^\p{L}\p{M}\p{N}]+"
_LONGEST_WORD = 40


class Topic(NamedTuple):
    keywords: list[str]
    examples: list[str]


def topics(texts: np.ndarray, labels: np.ndarray, distances: np.ndarray, count: int) -> list[Topic]:
    """For each cluster, from its rows' texts and their distances from its centre."""
    has_text = texts.astype(np.bool_)
    texts, labels, distances = texts[has_text], labels[has_text], distances[has_text]
    order = np.lexsort((distances, labels))
    starts = np.searchsorted(labels[order], np.arange(count + 1))
    return [
        Topic(words, _first_distinct(texts[order[start:stop]]))
        for words, start, stop in zip(
            _keywords(texts, labels, count), starts, starts[1:], strict=False
        )
    ]


def _first_distinct(texts: np.ndarray) -> list[str]:
    found: dict[str, str] = {}
    for text in texts:
        found.setdefault("".join(filter(str.isalpha, text.casefold())), text)
        if len(found) == _EXAMPLES:
            break
    return list(found.values())


def _keywords(texts: np.ndarray, labels: np.ndarray, count: int) -> list[list[str]]:
    """A word scores p log(p / q), if it is in the share p of a cluster's texts and q of the others."""
    words, rows, used = _words(texts)
    pairs, inside = np.unique((labels[rows] + 1) * len(words) + used, return_counts=True)
    clusters, word = pairs // max(1, len(words)) - 1, pairs % max(1, len(words))
    sizes = np.bincount(labels + 1)[clusters + 1]
    here = inside / sizes
    # The added counts give a lone cluster, which has no others, its commonest words.
    elsewhere = (np.bincount(used)[word] - inside + 1) / (len(texts) - sizes + 100)
    scores = here * np.log(here / elsewhere)
    is_telling = (clusters != NOISE) & (scores > 0) & (inside >= np.minimum(2, sizes))
    found: list[list[str]] = [[] for _ in range(count)]
    for at in np.flatnonzero(is_telling)[np.argsort(-scores[is_telling], kind="stable")]:
        if len(own := found[clusters[at]]) < _KEYWORDS:
            own.append(words[word[at]])
    return found


def _words(texts: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The vocabulary, and each pair of a text and a word in it as their two places."""
    # These are slow to load, and only text needs them.
    import pyarrow as pa
    import pyarrow.compute as pc
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    plain = pc.replace_substring_regex(pc.utf8_lower(pa.array(texts, pa.string())), _NO_WORDS, "")
    split = pc.split_pattern_regex(plain, _BETWEEN_WORDS)
    encoded = split.flatten().dictionary_encode()
    words, used = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    common = ENGLISH_STOP_WORDS | {"did", "does"}
    is_word = np.array(
        [1 < len(word) <= _LONGEST_WORD and word not in common for word in words], bool
    )
    pairs = np.unique((pc.list_parent_indices(split).to_numpy() * len(words) + used)[is_word[used]])
    return words, *np.divmod(pairs, max(1, len(words)))
