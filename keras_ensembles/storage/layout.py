"""Names the files of a run folder, and replaces a run. See `docs/reference/run-folder.md`."""

import logging
import re
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.ownership import (
    IsOwn,
    is_keras_archive,
    is_member_file,
    is_page,
    is_plot,
    is_record,
    never,
    table_with,
)

_log = logging.getLogger(__name__)

CONFIG = "config.json"
METRICS = "metrics.json"  # This is written last, so a run that has it is complete.
MODEL = "ensemble.keras"
UNCERTAINTY = "uncertainty.npz"
REPORT_DATA = "evidence.npz"
REPORT = "report.html"
EVALUATION = "evaluation.html"
HELD_OUT = "held_out.csv"
MEMBERS = "members"
COMPILED = "compiled"
DECOMPOSITION = "decomposition"
NEXT = ".next"  # A run that will replace this one is trained here.
_READY = ".ready"  # Up to format version 4, that folder had this name while it was moved in.

is_held_out = table_with(
    "input,label,(label_probability,predicted(,confidence)?|predicted,(lower,upper|anomaly_score))"
    "(,line)?"
)


def is_model(path: Path) -> bool:
    """Returns whether the file is a Keras model beside a run's own records."""
    has_records = any(is_record(path.with_name(name)) for name in (CONFIG, UNCERTAINTY))
    return has_records and is_keras_archive(path)


def is_compiled_file(path: Path) -> bool:
    """Goes by the name alone, which holds two hashes, so that a damaged copy is replaced too."""
    return bool(re.fullmatch(r"\w+-[0-9a-f]{16}-[0-9a-f]{8}\.onnx", path.name))


# These are the files that `train` must be able to write.
_REQUIRED_FILES: dict[str, IsOwn] = {
    CONFIG: is_record,
    MODEL: is_model,
    UNCERTAINTY: is_record,
    REPORT_DATA: is_record,
    METRICS: is_record,
    REPORT: is_page,
}
_FOLDERS: dict[str, IsOwn] = {MEMBERS: is_member_file, COMPILED: is_compiled_file}


def check_free(run_dir: Path) -> None:
    """Raises an InputError, before any slow work, if a run cannot be written without a loss."""
    files.check_writable(run_dir)
    finish_replacing(run_dir)
    for folder in (run_dir, run_dir / NEXT):
        for name, is_own in _REQUIRED_FILES.items():
            files.check_replaceable(folder / name, is_own)
        for name in _FOLDERS:
            files.check_replaceable(folder / name, Path.is_dir)


def clear_results(run_dir: Path) -> None:
    """Removes the files that describe the model, starting with the one that marks it complete."""
    files.remove(run_dir / METRICS, is_record)
    files.remove(run_dir / HELD_OUT, is_held_out)
    for name in (REPORT, EVALUATION):
        files.remove(run_dir / name, is_page)
    files.remove_within(run_dir / COMPILED, is_compiled_file)


def clear_decomposition(run_dir: Path) -> None:
    """Removes the files that `decomposition.json` accounts for."""
    folder = run_dir / DECOMPOSITION
    if is_record(record := folder / "decomposition.json"):
        count = len(files.read_json(record, ()).get("subnetwork_accuracies", ()))
        for number in range(count):
            files.remove(folder / f"subnetwork_{number}.keras", is_keras_archive)
        files.remove(folder / "decomposition.png", is_plot)
        files.remove_within(folder, lambda path: path == record)


def may_write_held_out(run_dir: Path) -> bool:
    """Returns whether the name is free. After `clear_results`, such a file is the user's own."""
    if is_taken := (path := run_dir / HELD_OUT).exists():
        _log.warning(
            "%s is a file of your own, so the out-of-fold predictions are not saved.", path
        )
    return not is_taken


def replace_with_next(run_dir: Path) -> None:
    """Replaces the run with the complete one in `NEXT`. The caller holds the folder's lock."""
    had_run = (run_dir / CONFIG).exists()
    _move_in(run_dir / NEXT, run_dir)
    if had_run:
        _log.info("The earlier run is replaced.")


def finish_replacing(run_dir: Path) -> None:
    """Completes a replacement that was cut short, if there is one."""
    for source in (run_dir / NEXT, run_dir / _READY):
        if is_record(source / METRICS):
            with files.locked(run_dir):
                _move_in(source, run_dir)


def _move_in(source: Path, run_dir: Path) -> None:
    """Moves a run file by file, since either folder may hold the user's files too."""
    if (source / CONFIG).exists():  # The config moves first, so nothing has moved yet.
        clear_results(run_dir)
        clear_decomposition(run_dir)
        files.remove_within(run_dir / MEMBERS, is_member_file)
        files.move(source / CONFIG, run_dir / CONFIG, is_record)
    for name, is_own in _FOLDERS.items():
        for path in filter(is_own, list((source / name).glob("*"))):
            files.move(path, run_dir / name / path.name, is_own)
        files.remove_within(source / name, is_own)
    if is_held_out(source / HELD_OUT) and may_write_held_out(run_dir):
        files.move(source / HELD_OUT, run_dir / HELD_OUT, is_held_out)
    files.remove(source / HELD_OUT, is_held_out)
    for name in (MODEL, UNCERTAINTY, REPORT_DATA, METRICS):
        if (source / name).exists():
            files.move(source / name, run_dir / name, _REQUIRED_FILES[name])
    files.remove_within(source, never)
