"""Finds, opens and moves files on any of Beam's filesystems."""

import fnmatch
import glob
import lzma
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO, cast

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
# The logs of table formats, whose folders also hold rows that were deleted, replaced or never committed.
_TABLE_LOGS = {
    "a Delta Lake": "_delta_log/*",
    "an Iceberg": "metadata/[v0-9]*.metadata.json*",
    "a Hudi": ".hoodie/*",
}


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


def resolved(path: str) -> str:
    """One spelling for all the paths that lead to the same place."""
    return str(Path(path).resolve()) if is_local(path) else path.rstrip("/")


def split(path: str) -> tuple[str, str]:
    return os.path.split(path) if is_local(path) else filesystems().split(path)


def find_files(pattern: str | os.PathLike[str]) -> list[File]:
    """The file, or the files in and below whatever the folder or the glob names, in order of name."""
    path = absolute(pattern).rstrip("/") or "/"
    exists_here = is_local(path) and Path(path).exists()
    if exists_here and not Path(path).is_dir():
        if not Path(path).is_file():
            raise InputError(
                f"{pattern} is a pipe or a device; save it to a file, or use `stream -`"
            )
        return [File(path, Path(path).stat().st_size)]
    literal = path if exists_here else re.split(r"[*?\[]", path)[0]
    base = literal if literal == path else literal.rpartition("/")[0]
    with wrap_read_errors(path):
        if exists_here:
            found = list(_walk([path], len(base)))
        elif not is_local(path):
            found = _remote_matches(f"{literal}**")
        else:  # Python's own `**` never ends in a loop of links.
            found = list(_walk(glob.glob(re.sub(r"\*\*.*", "*", path)), len(base)))  # noqa: PTH207
    named = _matcher(glob.escape(path) if exists_here else path)
    listed, found = found, [file for file in found if named.fullmatch(file.path)]
    files = sorted(file for file in found if not _CLUTTER.search(file.path[len(base) :]))
    if not files:
        cause = "no file matches" if literal != path or found else "there is no file at"
        raise InputError(f"{cause} {pattern}")
    if files[0].path != path:
        _refuse_tables(files, base, listed)
    return files


def _refuse_tables(files: list[File], base: str, listed: list[File]) -> None:
    """Looks for a table's log in every folder above the files."""
    folders = {
        place[: slash.start()] or "/"
        for place in map(resolved, {split(file.path)[0] for file in files})
        for slash in re.finditer(r"(?<![:/])/", f"{place}/")
    }
    for table, log in _TABLE_LOGS.items():
        # Each look into object storage is a request, and the listing has shown all below the base.
        seen = {
            file.path.rsplit("/", 2)[0] for file in listed if fnmatch.fnmatch(file.path, f"*/{log}")
        }
        for folder in sorted(folders):
            if folder not in seen and (is_local(folder) or len(folder) <= len(base)):
                # Access may be granted to a prefix only.
                with suppress(OSError):
                    seen |= {folder} if matching(folder, log) else set()
            if folder in seen:
                raise InputError(
                    f"{folder} is {table} table, whose files may hold deleted and replaced rows;"
                    " export its current rows to Parquet, or name one data file"
                )


def _matcher(pattern: str) -> re.Pattern[str]:
    """For the paths that a glob names, and all those below them."""
    wildcards = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    pieces = re.split(r"(\*\*/?|[*?]|\[!?.[^]]*\])", pattern)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = (wildcards.get(mark) or fnmatch.translate(mark)[:-2] for mark in pieces[1::2])
    return re.compile("".join(pieces) + "(/.*)?", re.DOTALL)


def _walk(paths: list[str], base: int) -> Iterator[File]:
    """Follows links. A folder that several lead to is read once, so a loop of them ends."""
    seen = set()
    waiting = sorted(
        (Path(path) for path in paths if not _CLUTTER.search(path.rstrip("/")[base:])), reverse=True
    )
    while waiting:
        path = waiting.pop()
        place = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
        if place in seen:
            continue
        seen.add(place)
        if path.is_dir():
            inside = (entry for entry in path.iterdir() if not _CLUTTER.search(entry.name))
            waiting += sorted(inside, reverse=True)
        else:
            yield File(str(path), path.stat().st_size)


def _remote_matches(pattern: str) -> list[File]:
    found = filesystems().match([pattern])[0].metadata_list
    return [File(file.path, file.size_in_bytes) for file in found]


def matching(folder: str, pattern: str) -> list[File]:
    """The files that a glob names, from this folder on."""
    if not is_local(folder):
        return _remote_matches(join(folder, pattern))
    found = (path for path in Path(folder).glob(pattern) if path.is_file())
    return [File(str(path), path.stat().st_size) for path in found]


def listing(folder: str) -> dict[str, int]:
    """The size of each file directly in the folder, which need not exist."""
    return {split(file.path)[1]: file.size for file in matching(folder, "*")}


def open_raw(path: str) -> BinaryIO:
    if is_local(path):
        return Path(path).open("rb")
    return filesystems().open(path, compression_type="uncompressed")


def read_bytes(path: str, most: int | None = None) -> bytes:
    with open_raw(path) as file:
        return file.read(most) if most else file.read()


def create(path: str) -> BinaryIO:
    if not is_local(path):
        return filesystems().create(path, compression_type="uncompressed")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path).open("wb")


def write_whole(stream: TextIO, content: bytes) -> None:
    """An unbuffered stream may take only part of a write, as when a signal interrupts it."""
    rest = memoryview(content)
    while rest:
        rest = rest[stream.buffer.write(rest) or 0 :]
    stream.buffer.flush()


def rename(source: str, target: str) -> None:
    Path(source).replace(target) if is_local(source) else filesystems().rename([source], [target])


def remove(path: str) -> None:
    Path(path).unlink() if is_local(path) else filesystems().delete([path])


def remove_tree(folder: str) -> None:
    """If it exists."""
    if is_local(folder):
        shutil.rmtree(folder, ignore_errors=True)
    elif left := matching(folder, "**"):
        filesystems().delete([file.path for file in left])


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
