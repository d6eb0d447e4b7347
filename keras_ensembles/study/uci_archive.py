"""Reads the 121 UCI sets of Fernández-Delgado et al. (2014) from their official archive."""

import dataclasses
import shutil
import tarfile
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.preprocessing import scale

from keras_ensembles import files
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.ownership import never

_log = get_logger(__name__)

ARCHIVE_URL = "http://persoal.citius.usc.es/manuel.fernandez.delgado/papers/jmlr/data.tar.gz"
_ARCHIVE_NAMES = ("data.tar.gz", "uci.tar.gz")
_FOLDS_FILE = "conxuntos_kfold.dat"
# Each fold holds the indices of its training rows and of its test rows.
Folds = list[tuple[np.ndarray, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class UciSet:
    """One data set of the collection, as its description file gives it."""

    name: str
    data_files: tuple[Path, ...]
    rows: int
    features: int
    classes: int

    def read(self) -> tuple[pd.DataFrame, np.ndarray, Folds]:
        """Returns the features, labels and four published folds.

        A set in two files has one fold.
        """
        try:
            parts = [np.loadtxt(path, skiprows=1, ndmin=2) for path in self.data_files]
            if len(parts) == 2:
                # The archive has most such pairs on different scales, so each is standardised.
                for part in parts:
                    part[:, 1:-1] = scale(part[:, 1:-1])
                indices = np.split(np.arange(len(parts[0]) + len(parts[1])), [len(parts[0])])
            else:
                lines = self.data_files[0].with_name(_FOLDS_FILE).read_text().strip().splitlines()
                indices = [np.array(line.split(), int) for line in lines]
            values = np.vstack(parts)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot read {self.name} ({error}). Fetch the archive again."
            ) from error
        frame = pd.DataFrame(values[:, 1:-1]).rename(columns=str)
        return frame, values[:, -1].astype(int), list(zip(indices[::2], indices[1::2], strict=True))


def open_collection(data_dir: str | None, scratch: Path, download: bool) -> dict[str, UciSet]:
    """Returns the sets by name.

    `data_dir` is the archive, or a folder that holds the archive or its unpacked sets. If none is
    found there and `download` is true, the archive is downloaded into `scratch`.
    """
    source = Path(data_dir or scratch).expanduser()
    unpacked = scratch / "uci"
    if sets := _sets_in(source) or _sets_in(unpacked):
        return sets
    archives = [path for path in (source, *(source / n for n in _ARCHIVE_NAMES)) if path.is_file()]
    if not archives and not download:
        raise InputError(f"Listing this work needs {ARCHIVE_URL}. Pass it as --data_dir.")
    archive = archives[0] if archives else _download(scratch / _ARCHIVE_NAMES[0])
    try:
        with files.staged(unpacked, never) as temporary, tarfile.open(archive) as opened:
            opened.extractall(temporary, filter="data")
    except (tarfile.TarError, EOFError) as error:
        raise InputError(f"Cannot unpack {archive} ({error}). Fetch it again.") from error
    if sets := _sets_in(unpacked):
        return sets
    raise InputError(f"{archive} holds no UCI sets. Fetch {ARCHIVE_URL}.")


def _sets_in(root: Path) -> dict[str, UciSet]:
    """Finds the sets under `root`. The keys of their description files are in Galician."""
    sets = {}
    for folds_file in sorted([*root.glob(f"*/{_FOLDS_FILE}"), *root.glob(f"*/*/{_FOLDS_FILE}")]):
        folder = folds_file.parent
        lines = (folder / f"{folder.name}.txt").read_text().splitlines()
        fields = {}
        for line in lines:
            key, _, value = line.partition("=")
            fields[key.strip()] = value.strip()
        numbers = [number for number in "12" if f"fich{number}" in fields]
        sets[folder.name] = UciSet(
            folder.name,
            tuple(folder / fields[f"fich{number}"] for number in numbers),
            sum(int(fields[f"n_patrons{number}"]) for number in numbers),
            int(fields["n_entradas"]),
            int(fields["n_clases"]),
        )
    return sets


def _download(target: Path) -> Path:
    _log.warning("Downloading the UCI collection to %s.", target)
    try:
        with (
            files.staged(target, never) as temporary,
            urllib.request.urlopen(ARCHIVE_URL, timeout=60) as response,
            temporary.open("wb") as file,
        ):
            shutil.copyfileobj(response, file)
    except OSError as error:
        raise InputError(
            f"Could not download {ARCHIVE_URL} ({error}). Fetch it on a connected machine and "
            "pass the file or its folder as --data_dir."
        ) from error
    return target
