"""The files of a run folder. `docs/run-folder.md` describes them."""

import contextlib
import dataclasses
import itertools
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles import files
from keras_ensembles.config.recipe import DISTILLED, RECIPES, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.kinds import ENCODERS
from keras_ensembles.ensemble.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.recipes.resolve import asks_for_tuned
from keras_ensembles.ensemble.training_reference import TrainingReference
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.storage import migrate
from keras_ensembles.storage.archive import load_model
from keras_ensembles.targets.kinds import restore_target

_log = logging.getLogger(__name__)

CONFIG = "config.json"
METRICS = "metrics.json"  # Written last: a run that has it is complete.
MODEL = "ensemble.keras"
UNCERTAINTY = "uncertainty.npz"
REPORT_DATA = "evidence.npz"
REPORT = "report.html"
EVALUATION = "evaluation.html"
HELD_OUT = "held_out.csv"
NEXT = ".next"  # Where a run is trained that will replace this one.
_READY = ".ready"  # The same, once it is complete and being moved in.
_DIFFERENCES = {"data": "the training data differs", "fold_assignment": "the folds differ"}


def earlier_config(run_dir: Path) -> dict[str, Any] | None:
    """The config of the run that is in `run_dir`, if there is one."""
    if (run_dir / CONFIG).exists():
        return _read_config(run_dir)
    for name in (METRICS, MODEL, UNCERTAINTY, REPORT_DATA, REPORT):
        if (run_dir / name).exists():
            raise InputError(f"{run_dir} holds a {name} of something else. Use another --run_dir.")
    return None


def with_stored(settings: Settings, run_dir: Path, overwrite: bool = False) -> Settings:
    """A run goes on with its own recipe and folds. A new one keeps a recipe that was asked for."""
    if (earlier := earlier_config(run_dir)) is None:
        return settings
    recipe, folds = earlier["identity"]["recipe"], earlier["identity"]["folds"]
    if overwrite:
        recipe, folds = recipe if recipe == "pretrained" else earlier["settings"]["recipe"], None
        if recipe == "pretrained" and asks_for_tuned(settings):
            return settings
    elif recipe == DISTILLED:
        raise InputError(
            f"The run in {run_dir} is distilled. Train its teacher further, and `distill` again."
        )
    elif recipe not in RECIPES:
        raise InputError(
            f"The recipe of the run in {run_dir} no longer exists, so it cannot be trained "
            "further. It still predicts and exports. Replace it with --overwrite, or use another "
            "--run_dir."
        )
    own = earlier["settings"].get("backbone", ()) if settings.recipe in (None, recipe) else ()
    use_names = earlier["settings"].get("use_names") if settings.recipe in (None, recipe) else None
    if not overwrite and recipe == "pretrained" and not earlier["identity"].get("reads_names"):
        use_names = False
    return dataclasses.replace(
        settings,
        use_names=use_names if settings.use_names is None else settings.use_names,
        recipe=settings.recipe or recipe,
        backbone=settings.backbone or own,
        text_encoder=settings.text_encoder or earlier["settings"].get("text_encoder"),
        unlabelled=earlier["schema"]["unlabelled"]
        if settings.unlabelled is None
        else settings.unlabelled,
        folds=folds if settings.folds is None else settings.folds,
    )


def check_same_run(run_dir: Path, earlier: dict[str, Any], config: dict[str, Any]) -> None:
    """Refuses settings or data that would give other members than those in `run_dir`."""
    before, now = (
        _flat({"class_names": c["class_names"], **c["identity"]}) for c in (earlier, config)
    )
    # A field that the config lacks had its default, or is unknown.
    before = now | _flat(dataclasses.asdict(Recipe(epochs=0))) | before
    changes = [
        _DIFFERENCES.get(key) or f"{key} was {_short(before[key])}, now {_short(value)}"
        for key, value in now.items()
        if before[key] != value
    ]
    if changes:
        raise InputError(
            f"{run_dir} holds another run: {'; '.join(changes[:8])}. Use the earlier settings "
            "or another --run_dir, or replace it with --overwrite."
        )


def _flat(nested: dict[str, Any]) -> dict[str, Any]:
    return pd.json_normalize(json.loads(json.dumps(nested))).to_dict("records")[0]


def _short(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def save_result(
    run_dir: Path,
    predictor: Predictor,
    metrics: dict[str, Any],
    evidence: dict[str, Any],
    held_out: pd.DataFrame | None,
) -> None:
    parts = {"known": predictor.known, "calibration": predictor.target.calibration}
    parts |= {f"lens_{number}": lens for number, lens in enumerate(predictor.lenses)}
    uncertainty = {
        f"{name}_{key}": x for name, part in parts.items() if part for key, x in vars(part).items()
    }
    with files.staged(run_dir / MODEL) as temporary:
        predictor.model.save(temporary)
        # From here until the last line, the files may belong to two sizes of the ensemble.
        _clear_results(run_dir)
    files.write_arrays(run_dir / UNCERTAINTY, uncertainty)
    files.write_arrays(run_dir / REPORT_DATA, evidence)
    if held_out is not None and _is_free(run_dir / HELD_OUT):
        with files.staged(run_dir / HELD_OUT) as temporary:
            write_table(held_out, temporary)
    files.write_json(run_dir / METRICS, metrics)


def _clear_results(run_dir: Path) -> None:
    for name in (METRICS, REPORT, EVALUATION):
        (run_dir / name).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError), (run_dir / HELD_OUT).open("rb") as file:
        if file.readline().startswith(
            (b"input,label,label_probability,", b"input,label,predicted,lower,")
        ):
            file.close()
            (run_dir / HELD_OUT).unlink()


def _is_free(path: Path) -> bool:
    if path.exists():
        _log.warning("%s is a file of your own, so the held-out answers are not written.", path)
    return not path.exists()


def replace_with_next(run_dir: Path) -> None:
    """The one rename decides it. If the moves are cut short, the next command ends them."""
    (run_dir / NEXT).rename(run_dir / _READY)
    replaces = (run_dir / CONFIG).exists()
    _move_in(run_dir)
    if replaces:
        _log.info("The earlier run is replaced.")


def finish_replacing(run_dir: Path) -> None:
    if (run_dir / _READY).exists():
        with files.locked(run_dir):
            _move_in(run_dir)


def _move_in(run_dir: Path) -> None:
    """Only the run's own files are touched: the folder may hold the user's too."""
    ready = run_dir / _READY
    if (ready / CONFIG).exists():  # It moves first, so nothing has moved yet.
        _clear_results(run_dir)
        for name in ("members", "decomposition"):
            shutil.rmtree(run_dir / name, ignore_errors=True)
    for name in (CONFIG, "members", MODEL, UNCERTAINTY, REPORT_DATA, HELD_OUT, METRICS):
        if (ready / name).exists() and (name != HELD_OUT or _is_free(run_dir / name)):
            (ready / name).replace(run_dir / name)
    shutil.rmtree(ready)


def read_records(run_dir: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The config and the metrics of a complete run."""
    finish_replacing(run_dir)
    if not (run_dir / CONFIG).exists():
        raise InputError(f"{run_dir} holds no run. Pass the --run_dir that `train` wrote to.")
    config = _read_config(run_dir)
    if not (run_dir / METRICS).exists():
        raise InputError(f"The run in {run_dir} is unfinished. Run the same `train` to resume it.")
    return config, migrate.metrics(files.read_json(run_dir / METRICS, keys=("examples",)))


def load_predictor(run_dir: Path, config: dict[str, Any]) -> Predictor:
    path = run_dir / CONFIG
    try:
        target, schema = restore_target(config["target"]), Schema.restore(config["schema"])
        path = run_dir / UNCERTAINTY
        stored = migrate.uncertainty(
            files.read_arrays(path), run_dir / REPORT_DATA, run_dir / METRICS
        )
        found = (
            _restored(OutOfDistributionDetector, f"lens_{number}_", stored)
            for number in itertools.count()
        )
        lenses, known = (
            list(itertools.takewhile(bool, found)),
            _restored(TrainingReference, "known_", stored),
        )
        if not (lenses and known):
            raise KeyError("known")
        calibration = _restored(target.calibration_type, "calibration_", stored)
        path = run_dir / MODEL
        model = load_model(path)
        if model.output_shape[-1] != target.output_size:
            raise ValueError("other outputs")
        path = run_dir / CONFIG
        encoder = ENCODERS[config["encoder"]].restore(config["preprocessing"], model)
    except InputError:
        raise
    except Exception as error:  # Keras and h5py raise many kinds on a damaged archive.
        raise files.damaged(path, error) from error
    target = dataclasses.replace(target, calibration=calibration)
    return Predictor(model, schema, encoder, target, lenses, known)


def read_report_data(run_dir: Path, config: dict[str, Any]) -> dict[str, np.ndarray]:
    return migrate.evidence(files.read_arrays(run_dir / REPORT_DATA), config["class_names"])


def _restored(kind: Any, prefix: str, stored: dict[str, Any]) -> Any:
    """None if it was not stored."""
    fields = {key.removeprefix(prefix): x for key, x in stored.items() if key.startswith(prefix)}
    return kind(**fields) if fields else None


def _read_config(run_dir: Path) -> dict[str, Any]:
    keys = ("class_names", "dataset", "head", "preprocessing", "settings", "identity")
    config = files.read_json(run_dir / CONFIG, keys)
    try:
        return migrate.config(config)
    except (AttributeError, KeyError, TypeError) as error:
        raise files.damaged(run_dir / CONFIG, error) from error
