"""Recognises the files that the package wrote, by their content. No other is ever replaced."""

import csv
import re
from collections.abc import Callable, Sequence
from pathlib import Path

IsOwn = Callable[[Path], bool]

_HEAD_BYTES = 4096
# The version comes first in a JSON file, and is the first entry of an NPZ file's zip archive.
_RECORD = re.compile(rb'\{\s*"format_version": \d|PK\x03\x04.{26}format_version\.npy', re.S)
# A page of the first two releases has no generator tag, and is known by its title.
_PAGE = re.compile(rb'<meta name="generator" content="keras_ensembles">|: ensemble report</title>')


def head(path: Path, size: int = _HEAD_BYTES) -> bytes:
    """Returns the first bytes of a file, or none if there is no such file."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def never(path: Path) -> bool:
    """Recognises nothing, for a file that is written only where there is none."""
    return False


def is_record(path: Path) -> bool:
    """Returns whether the file is from `files.write_json` or `files.write_arrays`."""
    return bool(_RECORD.match(head(path)))


def is_member_file(path: Path) -> bool:
    """Returns whether the file is a member store's, whose names start with a store key."""
    return bool(re.fullmatch(r"[0-9a-f]{20}(\..+)?\.npz", path.name)) and is_record(path)


def is_page(path: Path) -> bool:
    """Returns whether the file is a report, or the page of an evaluation."""
    return bool(_PAGE.search(head(path)))


def is_keras_archive(path: Path) -> bool:
    """Returns whether Keras saved the file. Only a record beside it can tell for whom."""
    return head(path)[30:].startswith(b"metadata.json")


def is_plot(path: Path) -> bool:
    """Returns whether Matplotlib saved the file. Only a record beside it can tell for whom."""
    return path.is_file() and b"Matplotlib" in path.read_bytes()


def table_with(columns: str, extra: Sequence[str] = ()) -> IsOwn:
    """Returns a test for a CSV file whose whole header matches the regular expression `columns`.

    The names in `extra` are ignored. A table to which the user has added a column fails the test.
    """

    def is_own(path: Path) -> bool:
        lines = head(path, 2**20).decode(errors="replace").splitlines()[:1]
        names = [name for row in csv.reader(lines) for name in row]
        names = names[:2] + [name for name in names[2:] if name not in extra]
        return bool(re.fullmatch(columns, ",".join(name.replace(",", " ") for name in names)))

    return is_own


def folder_of(is_own: IsOwn) -> IsOwn:
    """Returns a test for a folder in which every entry passes `is_own`."""
    return lambda path: path.is_dir() and not path.is_symlink() and all(map(is_own, path.iterdir()))
