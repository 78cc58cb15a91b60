"""Tells a file's format from its first bytes, since names often lie."""

import re

from subflock.io.formats.arrays import FvecsReader, NpyReader
from subflock.io.formats.avro import AvroReader
from subflock.io.formats.base import Reader
from subflock.io.formats.delimited import DelimitedReader
from subflock.io.formats.dialect import NUMBER, word_vector_dialect
from subflock.io.formats.files import open_decompressed, open_raw
from subflock.io.formats.json_files import JsonArrayReader, JsonLinesReader
from subflock.io.formats.lines import Text
from subflock.io.formats.parquet import ParquetReader
from subflock.models.errors import InputError

_BINARY: dict[bytes, type[Reader]] = {
    b"PAR1": ParquetReader,
    b"Obj\x01": AvroReader,
    b"\x93NUMPY": NpyReader,
}
_REFUSED = {
    b"version https://git-lfs": "this is a Git LFS pointer, not the data; run `git lfs pull`",
    b"PK\x03\x04": "this is a zip archive, a workbook or an .npz; unpack it, or save it as CSV or .npy",
    b"\xd0\xcf\x11\xe0": "this is an Excel workbook; save it as CSV",
    b"\x89HDF": "HDF5 is not supported; save it as Parquet or .npy",
    b"ARROW1": "Feather is not supported; save it as Parquet",
    b"<!DOCTYPE": "this is a web page, not the data",
} | dict.fromkeys(_BINARY, "binary formats are read only uncompressed; decompress it first")
# One array or object on the first line, and another on the next or nothing more.
_JSON_LINES = re.compile(r"\s*(\{(?!\t[-+.\d]).*|\[[^{\[\n]*\][ \t\r]*(\n|$))")
# A label or several, perhaps a query, then pairs of index and value. A row of zeros has no pairs.
_LIBSVM = re.compile(
    rf"(?:\s*+(?:#.*+|{NUMBER}[ \t\r]*\n))*+"
    rf"\s*+(?:{NUMBER}(?:,{NUMBER})*+[ \t]++)?(?:qid:\w++[ \t]++)?"
    rf"(?:\d++:{NUMBER}[ \t]*+)++(?:#.*+)?(?:[\r\n]|$)"
)


def open_reader(path: str) -> Reader:
    with open_raw(path) as file:
        head = file.read(8)
    for magic, reader in _BINARY.items():
        if head.startswith(magic):
            return reader(path)
    if path.endswith(".fvecs") and head:
        return FvecsReader(path)
    with open_decompressed(path) as file:
        head = file.read(32)
    for magic, reason in _REFUSED.items():
        if head.startswith(magic):
            raise InputError(reason)
    text = Text.of(path)
    if _LIBSVM.match(text.head):
        raise InputError(
            "LIBSVM (SVMlight) is not supported; load it with scikit-learn's load_svmlight_file,"
            " and save it as Parquet or .npy"
        )
    if word_vector_dialect(text.head):  # Its first token may be a bracket.
        return DelimitedReader(text)
    start = re.sub(r"\A(\s*(#|//|```).*)+", "", text.head)
    if _JSON_LINES.match(start):
        return JsonLinesReader(text)
    if re.match(r"\s*\[\s*([{\[]|\]\s*$)", start):
        return JsonArrayReader(text, len(text.head.removesuffix(start).encode()))
    return DelimitedReader(text)
