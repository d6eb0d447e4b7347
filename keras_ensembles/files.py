"""Writes files atomically and with a format version, and lets one command write to a folder.

Every file is replaced or removed here, and only if a test from `ownership` says that it is ours.
"""

import contextlib
import errno
import json
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import filelock
import numpy as np

from keras_ensembles.aliases import JsonObject, Keywords
from keras_ensembles.errors import InputError
from keras_ensembles.ownership import IsOwn, head, is_record

FORMAT_VERSION = 5
_STAGING_PREFIX = ".partial-"
_BACKUP_PREFIX = ".replaced-"
_STAGING_LOCK = ".in-use"


def check_replaceable(path: Path, is_own: IsOwn) -> None:
    """Raises an InputError if something is at `path` that the package did not write."""
    if os.path.lexists(path) and not is_own(path):
        raise InputError(
            f"{path} exists, and is not as keras_ensembles wrote it. Move it away, or choose "
            "another --output or --run_dir."
        )


@contextlib.contextmanager
def staged(path: Path, is_own: IsOwn) -> Iterator[Path]:
    """Yields a temporary name, and puts that file or folder at `path` if the block succeeds."""
    _restore(path, is_own)
    check_replaceable(path, is_own)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=path.parent)
    except OSError as error:
        raise _unwritable(path.parent, error) from error
    try:
        with staging as folder, filelock.FileLock(Path(folder, _STAGING_LOCK)):
            yield (temporary := Path(folder, path.name))
            move(temporary, path, is_own)
    except Exception as error:  # TensorFlow and h5py each report a full disk in their own way.
        if not re.search("No space left|quota exceeded|File too large", str(error), re.I):
            raise
        raise OSError(errno.ENOSPC, f"The disk is full at {path}. Free some space.") from error


def move(source: Path, path: Path, is_own: IsOwn) -> None:
    """Moves a file or folder to `path`, in the place of an earlier one of the package's own."""
    check_replaceable(path, is_own)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_dir():
        os.replace(source, path)
        return
    # A folder cannot be renamed over another, so the old one is first moved to a backup.
    check_replaceable(_backup(path), is_own)
    try:
        path.rename(_backup(path))
        source.rename(path)
    finally:
        _restore(path, is_own)


def remove(path: Path, is_own: IsOwn) -> None:
    """Removes the file or folder if it is the package's own, and leaves anything else."""
    if path.exists() and is_own(path):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def remove_within(folder: Path, is_own: IsOwn) -> None:
    """Removes the package's own files from a folder, and then the folder if that empties it."""
    for path in list(folder.iterdir()) if folder.is_dir() else ():
        remove(path, is_own)
    with contextlib.suppress(OSError):
        folder.rmdir()


def _backup(path: Path) -> Path:
    return path.parent / f"{_BACKUP_PREFIX}{path.name}"


def _restore(path: Path, is_own: IsOwn) -> None:
    """Finishes or undoes the replacing of a folder, where that was cut short."""
    if (backup := _backup(path)).is_dir() and is_own(backup):
        shutil.rmtree(backup) if path.exists() else backup.rename(path)


def clear_leftovers(folder: Path) -> None:
    """Removes what killed commands were writing. A running one holds its staging lock."""
    for lock in folder.glob(f"{_STAGING_PREFIX}{'?' * 8}/{_STAGING_LOCK}"):
        with contextlib.suppress(OSError), filelock.FileLock(lock, timeout=0):
            shutil.rmtree(lock.parent)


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
    check_replaceable(folder / ".lock", lambda path: not head(path))  # Locking empties the file.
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
        for directory in (folder, *folder.glob("[!.]*/")):
            clear_leftovers(directory)
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str, is_own: IsOwn) -> None:
    with staged(path, is_own) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, object]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2)
    write_text(path, f"{text}\n", is_record)


def read_json(path: Path, keys: Iterable[str]) -> JsonObject:
    """Reads a file of `write_json`. It counts as damaged unless it has all the `keys`."""
    try:
        content: JsonObject = json.loads(path.read_bytes())
        version = int(content["format_version"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    _check_version(path, version)
    if not content.keys() >= set(keys):
        raise damaged(path, KeyError())
    return content


def write_arrays(path: Path, arrays: Keywords) -> None:
    with staged(path, is_record) as temporary:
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


def check_record(path: Path, record: JsonObject) -> None:
    """Refuses a line of a JSON Lines file if a later release wrote it."""
    _check_version(path, record["format_version"])


def _check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade keras_ensembles."
        )


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Reports any failure to make sense of a stored file's content as damage to that file."""
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        zipfile.BadZipFile,
    ) as error:
        raise damaged(path, error) from error


def damaged(path: Path, error: Exception) -> InputError:
    """Returns the error for a stored file that cannot be read."""
    return InputError(
        f"{path} is missing or damaged ({type(error).__name__}). Restore it, or delete it and "
        "run the command that made it again."
    )


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.")
