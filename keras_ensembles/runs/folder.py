"""The files of a run folder. `docs/run-folder.md` describes them."""

import contextlib
import dataclasses
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles import files
from keras_ensembles.config.recipe import Recipe
from keras_ensembles.config.settings import READING_VERSION, Settings
from keras_ensembles.encoders.kinds import restore_encoder
from keras_ensembles.errors import InputError
from keras_ensembles.models.archive import load_model
from keras_ensembles.models.heads import HEADS
from keras_ensembles.predictor import Predictor
from keras_ensembles.spreadsheets import write_table
from keras_ensembles.uncertainty.acceptance import Acceptance
from keras_ensembles.uncertainty.calibration import Calibration
from keras_ensembles.uncertainty.unfamiliarity import Unfamiliarity

_log = logging.getLogger(__name__)

CONFIG = "config.json"
METRICS = "metrics.json"  # Written last: a run that has it is complete.
MODEL = "ensemble.keras"
UNCERTAINTY = "uncertainty.npz"
EVIDENCE = "evidence.npz"
REPORT = "report.html"
HELD_OUT = "held_out.csv"
NEXT = ".next"  # Where a run is trained that will replace this one.
_READY = ".ready"  # The same, once it is complete and being moved in.
_DIFFERENCES = {"data": "the training data differs", "fold_assignment": "the folds differ"}


def earlier_config(run_dir: Path) -> dict[str, Any] | None:
    """The config of the run that is in `run_dir`, if there is one."""
    if (run_dir / CONFIG).exists():
        return _read_config(run_dir)
    for name in (METRICS, MODEL, UNCERTAINTY, EVIDENCE, REPORT):
        if (run_dir / name).exists():
            raise InputError(f"{run_dir} holds a {name} of something else. Use another --run_dir.")
    return None


def with_stored(settings: Settings, run_dir: Path, overwrite: bool = False) -> Settings:
    """A run goes on with its own rules for reading and, unless told otherwise, its recipe."""
    if (earlier := earlier_config(run_dir)) is None:
        return settings
    if overwrite:  # A new run, which only keeps to a recipe that had to be asked for.
        if settings.recipe or earlier["identity"]["recipe"] not in ("paper", "pretrained"):
            return settings
        earlier["settings"]["reading_version"] = READING_VERSION
    recipe = settings.recipe or earlier["identity"]["recipe"]
    own = earlier["settings"].get("backbone", ()) if recipe == earlier["identity"]["recipe"] else ()
    if not settings.recipe and recipe == "tuned":
        _log.info("This run keeps the tuned recipe. In a new folder the default is tuned-2.")
    version = earlier["settings"]["reading_version"]
    if version < READING_VERSION:
        _log.info("This run keeps its earlier rules for reading files and for copied rows.")
    return dataclasses.replace(
        settings, recipe=recipe, backbone=settings.backbone or own, reading_version=version
    )


def check_same_run(run_dir: Path, earlier: dict[str, Any], config: dict[str, Any]) -> None:
    """Refuses settings or data that would give other members than those in `run_dir`."""
    before, now = (
        _flat({"class_names": c["class_names"], **c["identity"]}) for c in (earlier, config)
    )
    # A config that lacks a field was written before there was one, and so had its default.
    # The first release kept no record of its folds, which followed from the data and the seed.
    defaults = _flat(dataclasses.asdict(Recipe(epochs=0)))
    defaults["fold_assignment"] = now["fold_assignment"]
    pairs = {key: [c.get(key, defaults.get(key)) for c in (before, now)] for key in before | now}
    changes = [
        _DIFFERENCES.get(key) or f"{key} was {_short(was)}, now {_short(value)}"
        for key, (was, value) in pairs.items()
        if was != value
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
    uncertainty = {f"novelty_{key}": value for key, value in vars(predictor.unfamiliarity).items()}
    if predictor.calibration:
        uncertainty["temperature"] = predictor.calibration.temperature
        uncertainty["true_class_probabilities"] = predictor.calibration.true_class_probabilities
    if predictor.training_digests is not None:
        uncertainty["training_digests"] = predictor.training_digests
    if predictor.acceptance:
        uncertainty |= {f"held_out_{key}": x for key, x in vars(predictor.acceptance).items()}
    with files.staged(run_dir / MODEL) as temporary:
        predictor.model.save(temporary)
        # From here until the last line, the files may belong to two sizes of the ensemble.
        _clear_results(run_dir)
    files.write_arrays(run_dir / UNCERTAINTY, uncertainty)
    files.write_arrays(run_dir / EVIDENCE, evidence)
    if held_out is not None and _is_free(run_dir / HELD_OUT):
        with files.staged(run_dir / HELD_OUT) as temporary:
            write_table(held_out, temporary)
    files.write_json(run_dir / METRICS, metrics)


def _clear_results(run_dir: Path) -> None:
    for name in (METRICS, REPORT):
        (run_dir / name).unlink(missing_ok=True)
    with contextlib.suppress(FileNotFoundError), (run_dir / HELD_OUT).open("rb") as file:
        if file.readline().startswith(b"input,label,label_probability,"):
            file.close()
            (run_dir / HELD_OUT).unlink()


def _is_free(path: Path) -> bool:
    if path.exists():
        _log.warning("%s is a file of your own, so the held-out answers are not written.", path)
    return not path.exists()


def replace_with_next(run_dir: Path) -> None:
    """The one rename decides it. If the moves are cut short, the next command ends them."""
    (run_dir / NEXT).rename(run_dir / _READY)
    _move_in(run_dir)
    _log.info("The earlier run is replaced. Its exports are not; export again.")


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
    for name in (CONFIG, "members", MODEL, UNCERTAINTY, EVIDENCE, HELD_OUT, METRICS):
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
    return config, files.read_json(run_dir / METRICS, keys=("accuracy", "member_accuracies"))


def load_predictor(run_dir: Path, config: dict[str, Any]) -> Predictor:
    path = run_dir / CONFIG
    try:
        head = HEADS[config["head"]]
        path = run_dir / UNCERTAINTY
        stored: dict[str, Any] = files.read_arrays(path)
        fields = dataclasses.fields(Unfamiliarity)
        unfamiliarity = Unfamiliarity(*(stored[f"novelty_{field.name}"] for field in fields))
        calibration = None
        if "temperature" in stored:
            held_out = np.asarray(stored["true_class_probabilities"])
            calibration = Calibration(head, float(stored["temperature"]), held_out)
        acceptance = _acceptance(run_dir, stored) if calibration else None
        path = run_dir / MODEL
        model = load_model(path)
        if model.output_shape[-1] != len(config["class_names"]):
            raise ValueError("other classes")
        path = run_dir / CONFIG
        encoder = restore_encoder(config, model)
    except InputError:
        raise
    except Exception as error:  # Keras and h5py raise many kinds on a damaged archive.
        raise files.damaged(path, error) from error
    names = tuple(config["class_names"])
    return Predictor(
        model,
        names,
        head,
        encoder,
        calibration,
        unfamiliarity,
        stored.get("training_digests"),
        acceptance,
    )


def _acceptance(run_dir: Path, stored: dict[str, Any]) -> Acceptance | None:
    if "held_out_correct" in stored:
        return Acceptance(*(stored[f"held_out_{f.name}"] for f in dataclasses.fields(Acceptance)))
    # Format version 1 has the held-out answers among its evidence, unless it had a test split.
    if (
        read_records(run_dir)[1].get("method") != "cross_fitting"
        or not (run_dir / EVIDENCE).exists()
    ):
        return None
    evidence = files.read_arrays(run_dir / EVIDENCE)
    return Acceptance(evidence["confidence"], evidence["predicted"] == evidence["labels"])


def _read_config(run_dir: Path) -> dict[str, Any]:
    keys = ("class_names", "dataset", "head", "preprocessing", "settings", "identity")
    config = files.read_json(run_dir / CONFIG, keys)
    try:
        config["settings"].setdefault("reading_version", 1)
        config["identity"]["recipe"]
    except (AttributeError, KeyError, TypeError) as error:
        raise files.damaged(run_dir / CONFIG, error) from error
    return config
