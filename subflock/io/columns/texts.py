"""A column of text: as the excerpts that describe clusters, and as vectors."""

import logging
import sys
import threading
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from subflock.io.columns.values import Faults
from subflock.models.block import EXCERPT_LENGTH
from subflock.models.errors import InputError

# Encoders read a few thousand tokens at most, and splitting all of a longer text only takes time.
_LONGEST_TEXT = 100_000
_TEXTS_WORTH_A_BAR = 2000
# A tokenizer cannot be shared between threads, and one call already uses every core.
_lock = threading.Lock()


def as_texts(column: pa.Array, length: int = EXCERPT_LENGTH) -> np.ndarray:
    """The start of each text, with "" for a missing one."""
    try:
        texts = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
    except pa.ArrowException:
        raise InputError(f"the text field holds {column.type}, which is not text") from None
    return pc.utf8_slice_codeunits(texts, 0, length).fill_null("").to_numpy(zero_copy_only=False)


def embedded(column: pa.Array, encoder: str | None) -> tuple[np.ndarray, Faults]:
    """Each text as a vector of length one. A text that comes again is embedded once.

    With no encoder it is only checked, and its vector is a single zero.
    """
    encoded = pa.array(as_texts(column, _LONGEST_TEXT), pa.large_string()).dictionary_encode()
    texts, places = [*encoded.dictionary.to_pylist(), ""], encoded.indices.to_numpy()
    vectors = np.zeros((len(texts), 1), np.float32)
    if encoder:
        is_slow = len(texts) > _TEXTS_WORTH_A_BAR and sys.stderr.isatty()
        with _lock:
            vectors = _loaded(encoder).encode(
                texts, normalize_embeddings=True, show_progress_bar=is_slow
            )
    empty = np.flatnonzero(places == texts.index("")).tolist()
    return vectors.astype(np.float32, copy=False)[places], dict.fromkeys(empty, "is empty")


def embedding_width(encoder: str) -> int:
    return int(embedded(pa.array([""]), encoder)[0].shape[1])


@lru_cache(maxsize=2)
def _loaded(encoder: str) -> Any:
    logging.getLogger("subflock").info("Loading %s.", encoder)
    try:
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar
    except ImportError:
        raise InputError('--embed needs the extra `text`: pip install ".[text]"') from None
    disable_progress_bar()  # It would draw one in a log, for the weights.
    try:
        # Weights in any other format are pickles, which can run code.
        return SentenceTransformer(encoder, model_kwargs={"use_safetensors": True})
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load {encoder}; --embed takes a Sentence Transformers model with safetensors "
            f"weights, by its name on the Hugging Face Hub or its folder: {error}"
        ) from None
