"""Converts what earlier releases stored into today's form, as it is read. No file is changed."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.plan import NO_REASON, NO_TIME_COLUMN
from keras_ensembles.data.images.image_columns import IMAGES
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, Column
from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.encoders.preprocessor import COMBINED
from keras_ensembles.storage.run_config import version_of

# The recipe that was called `tuned` up to version 2 is gone, and `tuned-2` now has its name.
_RECIPE_NAMES = {"tuned": "tuned-1", "tuned-2": "tuned"}

# Version 4 renamed these fields.
_COLUMN_FIELDS = {"unknown": "sentinels", "novelty": "unseen_rate"}
_TARGET_FIELDS = {"bend": "asinh", "rarest": "stratifying_labels"}
_TABULAR_FIELDS = {"ramps": "bins", "commonness": "frequencies"}
_DETECTOR_FIELDS = {
    "centre": "mean",
    "directions": "components",
    "reference": "centroids",
    "limit": "threshold",
    "stretches": "spans",
    "by_angle": "cosine",
}
_REFERENCE_FIELDS = {
    "centre": "mean",
    "directions": "components",
    "places": "projections",
    "digests": "hashes",
    "statistics": "drift_embeddings",
    "strata": "drift_strata",
    "traits": "drift_statistics",
}
_CALIBRATION_FIELDS = {
    "truths": "true_class_probabilities",
    "truth_classes": "true_classes",
    "worth": "effective_share",
    "lift": "bias_correction",
}


def config(stored: JsonObject) -> JsonObject:
    """Converts the content of `config.json`."""
    if "version" not in stored:  # The file never changes, and so its hash is a stable ID.
        stored = stored | {"version": version_of(stored)}
    if stored["format_version"] < 3:
        stored = _config_to_version_3(stored)
    if stored["format_version"] < 4:
        stored = _config_to_version_4(stored)
    if stored["format_version"] < 5:
        stored = stored | {"plan": _plan_of_version_4(stored)}
        _add_anomaly_maps(stored["preprocessing"])
    return stored


def metrics(stored: JsonObject) -> JsonObject:
    """Converts the content of `metrics.json`."""
    if stored["format_version"] >= 3:
        return stored
    trees = stored["forest_accuracy"] and 500
    return {"target": "class", "roc_auc": None, "member_kinds": [], "forest_trees": trees} | stored


def uncertainty(stored: JsonObject, report_data: Path, metrics: Path) -> JsonObject:
    """Converts the content of `uncertainty.npz`. Version 1 needs the run's other two files."""
    if "novelty_limit" in stored:
        stored = _uncertainty_to_version_3(stored, report_data, metrics)
    converted = {}
    for key, value in stored.items():
        if match := re.fullmatch(r"lens_(\d+)_(.+)", key):
            key = f"detector_{match[1]}_{_DETECTOR_FIELDS.get(match[2], match[2])}"
        elif match := re.fullmatch(r"known_(.+)", key):
            key = f"reference_{_REFERENCE_FIELDS.get(match[1], match[1])}"
        elif match := re.fullmatch(r"calibration_(.+)", key):
            key = f"calibration_{_CALIBRATION_FIELDS.get(match[1], match[1])}"
        converted[key] = value
    if "calibration_scores" in converted:  # Up to version 4, an anomaly threshold was cautious.
        converted.setdefault("calibration_confidence", 0.8)
    if (are_distinct := converted.pop("reference_are_distinct", None)) is not None:
        converted["reference_repeat_rate"] = _repeat_rate(converted, bool(are_distinct))
    return converted


def report_data(stored: JsonObject, class_names: Sequence[str]) -> JsonObject:
    """Converts the content of `evidence.npz`."""
    if "mistakes" in stored:  # Version 1 stored the mistakes as row numbers.
        keys = ("labels", "predicted", "confidence")
        stored |= {f"mistake_{key}": stored[key][stored["mistakes"]] for key in keys}
    for key in stored.keys() & {"mistake_labels", "mistake_predicted", "heat_predicted"}:
        if stored[key].dtype.kind in "iu":
            stored[key] = np.array(class_names)[stored[key]]
    if "history" not in stored:  # The plotted curves hold every epoch of a short run.
        curves = (np.unique(curve, axis=0) for curve in stored.get("curves", ()))
        rows = [(member, x[0] - 1, *x[1:]) for member, curve in enumerate(curves) for x in curve]
        stored["history"] = np.array(rows).reshape(-1, 4)
    return _renamed(stored, {"held_out_lessons": "held_out_soft_labels"})


def study_records(stored: JsonObject) -> JsonObject:
    """Returns the records of `results.json`, whose keys and methods name recipes."""
    if stored["format_version"] >= 3:
        return dict(stored["records"])
    text = json.dumps(stored["records"])
    return dict(json.loads(re.sub(r"\btuned(-2)?(?![\w-])", lambda x: _RECIPE_NAMES[x[0]], text)))


def _repeat_rate(stored: JsonObject, are_distinct: bool) -> float:
    """Up to version 4, a run stored whether its rows were mostly distinct, and not how nearly."""
    projections = stored["reference_projections"].round(3)
    has_groups = len(stored.get("reference_drift_strata", ())) < min(len(projections), 600)
    counts = np.unique(projections, axis=0, return_counts=True)[1]
    return 0.0 if are_distinct and has_groups else float(counts[counts > 1].sum() / counts.sum())


def _renamed(fields: JsonObject, new_names: Mapping[str, str]) -> JsonObject:
    return {new_names.get(name, name): value for name, value in fields.items()}


def _plan_of_version_4(stored: JsonObject) -> JsonObject:
    """Up to version 4, the decisions lay among the settings, the identity and the encoders."""
    settings, identity, fitted = stored["settings"], stored["identity"], stored["preprocessing"]
    parts = [x["preprocessing"] for x in fitted["encoders"]] if "encoders" in fitted else [fitted]
    fields = {name: value for part in parts for name, value in part.items()}
    values = {
        "target": stored["target"]["kind"],
        "inputs": [column["name"] for column in stored["schema"]["columns"]],
        "recipe": identity["recipe"],
        "folds": identity["folds"],
        "time_column": fields.get("time_column") or settings.get("time_column") or NO_TIME_COLUMN,
        "model": identity["model"] or None,
        "epochs": identity["epochs"] if identity["model"] else None,
        "probes": identity.get("solved"),
    }
    if records := fields.get("backbones"):
        values |= {
            "backbones": {record["name"]: record["side"] for record in records},
            "image_size": fields["shape"][0],
            "patches": any("patches" in record for record in records),
            "use_names": bool(identity.get("reads_names")),
        }
    return {k: {"value": x, "reason": NO_REASON} for k, x in values.items() if x is not None}


def _add_anomaly_maps(fitted: JsonObject) -> None:
    """Up to version 4, the patches lay in a square grid, and their map was no output."""
    for part in fitted.get("encoders", ()):
        _add_anomaly_maps(part["preprocessing"])
    for record in fitted.get("backbones", ()):
        if "patches" in record:
            record["patches"]["grid"] = [size := record["side"] // 14, size]
            record["widths"].append(size**2)


def _config_to_version_4(stored: JsonObject) -> JsonObject:
    """Up to version 3, a run had either one unnamed image or a table, and a single encoder."""
    schema, target = dict(stored["schema"]), _renamed(stored["target"], _TARGET_FIELDS)
    schema["columns"] = [_renamed(column, _COLUMN_FIELDS) for column in schema["columns"]]
    schema["columns"] = schema["columns"] or [IMAGES._asdict()]
    if target.get("column"):
        target["column"] = _renamed(target["column"], _COLUMN_FIELDS)
    return stored | {
        "schema": schema,
        "target": target,
        "identity": stored["identity"] | {"optional_inputs": None},
        **_encoder_to_version_4(stored["encoder"], stored["preprocessing"]),
    }


def _encoder_to_version_4(kind: str, fitted: JsonObject) -> JsonObject:
    if kind == "columns":
        return {"encoder": kind, "preprocessing": {"bins": []} | _renamed(fitted, _TABULAR_FIELDS)}
    if kind != "texts":
        return {"encoder": kind, "preprocessing": fitted | {"columns": [IMAGES.name]}}
    own_fields = {"idf": fitted["rarities"], "sha256": ""}
    own_fields |= {key: fitted[key] for key in ("source", "tokenizer")}
    texts = {"encoder": kind, "preprocessing": own_fields}
    if not fitted["others"]:
        return texts
    encoders = [_encoder_to_version_4("columns", fitted["others"]), texts]
    return {"encoder": COMBINED, "preprocessing": {"encoders": encoders}}


def _config_to_version_3(stored: JsonObject) -> JsonObject:
    """Up to version 2, a run had no schema, and always predicted classes."""
    settings, fitted = dict(stored["settings"]), stored["preprocessing"]
    recipe = stored["identity"]["recipe"]
    schema = {
        "encoding": settings.get("encoding"),
        "pixel_range": settings.get("pixel_range"),
        "shape": fitted.get("shape"),
        "deep_white": 65535 if settings.pop("reading_version", 1) == 1 else None,
        "first_bands": True,
        "windowed": False,
        "columns": [column._asdict() for column in _columns_of_version_2(fitted, settings)],
        "unlabelled": sorted(MISSING - {"", *(name.lower() for name in stored["class_names"])}),
    }
    loss = "cosine" if stored["head"] == "l2" else "cross_entropy"
    return stored | {
        # Only these two recipes had to be asked for.
        "settings": settings | {"recipe": recipe if recipe in ("paper", "pretrained") else None},
        "identity": stored["identity"] | {"recipe": _RECIPE_NAMES.get(recipe, recipe)},
        "schema": schema,
        "target": {"kind": "class", "names": stored["class_names"], "loss": loss},
        "encoder": stored.get("encoder") or ("pixels" if "shape" in fitted else "columns"),
        "understood": stored.get("understood", {}),
    }


def _columns_of_version_2(fitted: JsonObject, settings: JsonObject) -> Iterator[Column]:
    """The columns' ranges were not stored, so three standard deviations stand in for them."""
    for name, (mean, std) in fitted.get("numbers", {}).items():
        yield Column(
            name,
            DATE if name in fitted.get("dates", ()) else NUMBER,
            span=[mean - 3 * std, mean + 3 * std],
            decimal=settings["decimal"] or "point",
            order=settings.get("date_order"),
            in_utc=True,
            middle_year=2026,
        )
    for name, values in fitted.get("categories", {}).items():
        yield Column(name, CATEGORY, values=values)


def _uncertainty_to_version_3(stored: JsonObject, report_data: Path, metrics: Path) -> JsonObject:
    """Up to version 2, the one detector held the training examples themselves."""
    prefix = "novelty_"
    detector = {key.removeprefix(prefix): x for key, x in stored.items() if key.startswith(prefix)}
    stored |= {f"lens_0_{key}": value for key, value in (detector | {"neighbours": 5}).items()}
    stored |= {f"known_{key}": detector[key] for key in ("centre", "scale", "directions")}
    stored["known_places"] = detector["reference"]
    stored["known_digests"] = stored.get("training_digests", ())
    if "temperature" not in stored:
        return stored

    probabilities = stored["true_class_probabilities"]
    calibration = {
        "temperature": stored["temperature"],
        "truths": probabilities,
        "truth_classes": np.full(len(probabilities), -1),
    }
    if "held_out_correct" in stored:
        calibration |= {
            key: stored[f"held_out_{key}"] for key in ("confidence", "correct", "worth")
        }
    elif report_data.exists() and files.read_json(metrics, ())["method"] == "cross_fitting":
        arrays = files.read_arrays(report_data)
        calibration["confidence"] = arrays["confidence"]
        calibration["correct"] = arrays["predicted"] == arrays["labels"]
    else:  # Version 1 kept only the test split's predictions, which must not set a threshold.
        calibration |= {"confidence": np.empty(0), "correct": np.empty(0, bool)}
    return stored | {f"calibration_{key}": value for key, value in calibration.items()}
