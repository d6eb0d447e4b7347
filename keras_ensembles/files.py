"""Stored files: written whole or not at all, stamped with a version, one writer per folder."""

import contextlib
import json
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from keras_ensembles.errors import InputError

FORMAT_VERSION = 1
_STAGING_PREFIX = ".partial-"


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a temporary name, and renames it to `path` if the block succeeds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=path.parent)
    except OSError as error:
        raise _unwritable(path.parent, error) from error
    with staging as folder:
        temporary = Path(folder, path.name)
        yield temporary
        os.replace(temporary, path)


def check_writable(folder: Path) -> None:
    """Fails before slow work whose result would have nowhere to go. Leaves nothing behind."""
    try:
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise _unwritable(folder, error) from error


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Creates `folder` and holds its lock. The system drops the lock of a killed process."""
    lock = filelock.FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(
            f"Another command is writing to {folder}. Wait for it, or choose another --run_dir."
        ) from None
    except OSError as error:
        raise _unwritable(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with staged(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def read_json(path: Path, keys: Iterable[str]) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    _check_version(path, version)
    if not content.keys() >= set(keys):
        raise damaged(path, KeyError())
    return content


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with staged(path) as temporary:
        np.savez(temporary, format_version=FORMAT_VERSION, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(path, allow_pickle=False) as archive:
            arrays = dict(archive)
        version = int(arrays.pop("format_version"))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise damaged(path, error) from error
    _check_version(path, version)
    return arrays


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade keras_ensembles."
        )


def damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is missing or damaged ({type(error).__name__}). Restore it, or delete it and "
        "run the command that made it again."
    )


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.")
