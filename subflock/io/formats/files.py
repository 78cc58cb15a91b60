"""Finds and opens files on any of Beam's filesystems."""

import lzma
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import pyarrow as pa

from subflock.models.errors import InputError

_COMPRESSIONS = {
    rb"\x1f\x8b": "gzip",
    rb"BZh[1-9]1AY&SY": "bz2",
    rb"\x28\xb5\x2f\xfd": "zstd",
    rb"\xfd7zXZ\x00": "xz",
}
TRUTH_SUFFIX = ".truth.json"  # Of the true subspaces that `generate` writes beside its data.
# What Spark, Hadoop, desktops and we leave beside data.
_CLUTTER = re.compile(rf"(^|/)([._]|README)|/$|{re.escape(TRUTH_SUFFIX)}$", re.IGNORECASE)


class File(NamedTuple):
    path: str
    size: int


def filesystems() -> Any:
    """Beam's. It takes a second to load, which a look at a local file need not pay."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def is_local(path: str) -> bool:
    return not re.match(r"[a-zA-Z][-a-zA-Z0-9+.]*://", path.strip())


def join(folder: str, name: str) -> str:
    return str(Path(folder, name)) if is_local(folder) else filesystems().join(folder, name)


def exists(path: str) -> bool:
    return Path(path).exists() if is_local(path) else filesystems().exists(path)


def absolute(path: str | os.PathLike[str]) -> str:
    """Workers need not share the launcher's working folder."""
    text = os.fspath(path)
    return os.path.abspath(os.path.expanduser(text)) if is_local(text) else text  # noqa: PTH100, PTH111


def find_files(pattern: str | os.PathLike[str]) -> list[File]:
    """The file, the files below the folder, or those that match the glob, in order of name."""
    path = absolute(pattern)
    if is_local(path) and Path(path).exists() and not Path(path).is_dir():
        if not Path(path).is_file():
            raise InputError(
                f"{pattern} is a pipe or a device; save it to a file, or use `stream -`"
            )
        return [File(path, Path(path).stat().st_size)]
    is_glob = bool(re.search(r"[*?\[]", path))
    with wrap_read_errors(path):
        if is_local(path) and Path(path).is_dir():
            base, found = (
                path,
                [File(str(p), p.stat().st_size) for p in Path(path).rglob("*") if p.is_file()],
            )
        else:
            base = re.split(r"[*?\[]", path)[0].rpartition("/")[0] if is_glob else path
            found = matching(path) or matching(path.rstrip("/") + "/**")
    files = sorted(file for file in found if not _CLUTTER.search(file.path[len(base) :]))
    if not files:
        raise InputError(
            f"no file matches {pattern}" if is_glob or found else f"there is no file at {pattern}"
        )
    return files


def matching(glob: str) -> list[File]:
    return [
        File(found.path, found.size_in_bytes)
        for found in filesystems().match([glob])[0].metadata_list
    ]


def open_raw(path: str) -> BinaryIO:
    return (
        Path(path).open("rb")
        if is_local(path)
        else filesystems().open(path, compression_type="uncompressed")
    )


def create(path: str) -> BinaryIO:
    return filesystems().create(path, compression_type="uncompressed")


def remove_tree(folder: str) -> None:
    """If it exists."""
    if is_local(folder):
        shutil.rmtree(folder, ignore_errors=True)
    else:
        filesystems().delete([folder + "/"])


def compression_of(path: str) -> str | None:
    with open_raw(path) as file:
        head = file.read(16)
    return next((name for magic, name in _COMPRESSIONS.items() if re.match(magic, head)), None)


@contextmanager
def open_decompressed(path: str) -> Iterator[BinaryIO]:
    compression = compression_of(path)
    with open_raw(path) as file:
        if compression == "xz":
            with lzma.open(file) as unpacked:
                yield cast(BinaryIO, unpacked)
        else:
            yield pa.CompressedInputStream(file, compression) if compression else file


@contextmanager
def wrap_read_errors(path: str) -> Iterator[None]:
    """Turns whatever a reader raises over a bad file into an error that names the file."""
    try:
        yield
    except InputError as error:
        if path in str(error):
            raise
        raise InputError(f"{path}: {error}") from None
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}") from None
    except Exception as error:
        if type(error).__name__ == "BeamIOError":
            raise InputError(f"{path} cannot be opened: {error}") from None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"{path} cannot be read, and may be cut short or damaged: {cause}"
        ) from error
