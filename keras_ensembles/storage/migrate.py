"""Turns what earlier releases stored into today's form, as it is read. No file is changed."""

import dataclasses
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_ensembles import files
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, Column
from keras_ensembles.data.tables.categories import MISSING
from keras_ensembles.encoders.encoder import Focus
from keras_ensembles.ensemble.averaging import ENCODED, join, member_weights, members_of
from keras_ensembles.ensemble.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.members.probes.distances import similarities
from keras_ensembles.members.probes.kernel import Kernel, random_waves
from keras_ensembles.members.probes.least_squares import linear_solution

# The recipe that was called `tuned` up to format version 2 is gone, and `tuned-2` has its name.
_IMITATED = 8000
_RECIPES = {"tuned": "tuned-1", "tuned-2": "tuned"}


def config(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] >= 3:
        return stored
    settings, fitted = dict(stored["settings"]), stored["preprocessing"]
    first_reading, recipe = settings.pop("reading_version", 1) == 1, stored["identity"]["recipe"]
    schema = {name: settings.get(name) for name in ("encoding", "pixel_range")} | {
        "shape": fitted.get("shape"),
        "deep_white": 65535 if first_reading else None,
        "first_bands": True,
        "windowed": False,
        "columns": [column._asdict() for column in _columns(fitted, settings)],
        "unlabelled": sorted(MISSING - {"", *(name.lower() for name in stored["class_names"])}),
    }
    loss = "cosine" if stored["head"] == "l2" else "cross_entropy"
    return stored | {
        # Only these two had to be asked for.
        "settings": settings | {"recipe": recipe if recipe in ("paper", "pretrained") else None},
        "identity": stored["identity"] | {"recipe": _RECIPES.get(recipe, recipe)},
        "schema": schema,
        "target": {"kind": "class", "names": stored["class_names"], "loss": loss},
        "encoder": stored.get("encoder") or ("pixels" if "shape" in fitted else "columns"),
        "understood": stored.get("understood", {}),
    }


def _columns(fitted: dict[str, Any], settings: dict[str, Any]) -> Iterator[Column]:
    """Their spans were not kept, so three standard deviations stand in."""
    for name, (mean, deviation) in fitted.get("numbers", {}).items():
        kind = DATE if name in fitted.get("dates", ()) else NUMBER
        span, order = [mean - 3 * deviation, mean + 3 * deviation], settings.get("date_order")
        yield Column(
            name,
            kind,
            span=span,
            decimal=settings["decimal"] or "point",
            order=order,
            in_utc=True,
            middle_year=2026,
        )
    for name, values in fitted.get("categories", {}).items():
        yield Column(name, CATEGORY, values=values)


def metrics(stored: dict[str, Any]) -> dict[str, Any]:
    if stored["format_version"] >= 3:
        return stored
    trees = stored["forest_accuracy"] and 500
    return {"target": "class", "roc_auc": None, "member_kinds": [], "forest_trees": trees} | stored


def uncertainty(stored: dict[str, Any], evidence: Path, metrics: Path) -> dict[str, Any]:
    if "novelty_limit" not in stored:
        return stored
    old = {
        key.removeprefix("novelty_"): x for key, x in stored.items() if key.startswith("novelty_")
    }
    stored |= {f"lens_0_{key}": value for key, value in (old | {"neighbours": 5}).items()}
    stored |= {f"known_{key}": old[key] for key in ("centre", "scale", "directions")}
    stored |= {
        "known_places": old["reference"],
        "known_digests": stored.get("training_digests", ()),
    }
    if "temperature" not in stored:
        return stored
    found = {
        "temperature": stored["temperature"],
        "true_class_probabilities": stored["true_class_probabilities"],
    }
    found["true_classes"] = np.full(len(found["true_class_probabilities"]), -1)
    if "held_out_correct" in stored:
        found |= {key: stored[f"held_out_{key}"] for key in ("confidence", "correct")}
        found["effective_share"] = stored["held_out_worth"]
    elif evidence.exists() and files.read_json(metrics, ())["method"] == "cross_fitting":
        drawn = files.read_arrays(evidence)
        found |= {
            "confidence": drawn["confidence"],
            "correct": drawn["predicted"] == drawn["labels"],
        }
    else:  # Version 1 kept only the test split's answers, which must not set a threshold.
        found |= {"confidence": np.empty(0), "correct": np.empty(0, bool)}
    return stored | {f"calibration_{key}": value for key, value in found.items()}


def evidence(stored: dict[str, Any], class_names: Sequence[str]) -> dict[str, Any]:
    if "mistakes" in stored:  # Version 1 has rows of the whole columns.
        keys = ("labels", "predicted", "confidence")
        stored |= {f"mistake_{key}": stored[key][stored["mistakes"]] for key in keys}
    for key in stored.keys() & {"mistake_labels", "mistake_predicted", "heat_predicted"}:
        if stored[key].dtype.kind in "iu":
            stored[key] = np.array(class_names)[stored[key]]
    return stored


def study_records(stored: dict[str, Any]) -> dict[str, Any]:
    """The records of `results.json`, in which recipes are named in keys and as methods."""
    if stored["format_version"] >= 3:
        return dict(stored["records"])
    renamed = re.sub(
        r"\btuned(-2)?(?![\w-])", lambda x: _RECIPES[x[0]], json.dumps(stored["records"])
    )
    return dict(json.loads(renamed))


def without_training_rows(predictor: Predictor) -> Predictor:
    """For an export. Up to format version 2, a run's answers came from its training examples.

    The reference for unfamiliarity becomes groups' means, and each kernel member is replaced by
    waves that were fitted to its answers. Any later run is returned as it is.
    """
    (lens, *_), model = predictor.lenses, predictor.model
    if lens.neighbours == 1:
        return predictor
    examples = (lens.reference @ lens.directions * lens.scale + lens.centre).astype(np.float32)
    lenses = [OutOfDistributionDetector.fit(examples, np.arange(len(examples)), Focus())]
    members, encoded = members_of(model), model.get_layer(ENCODED).output
    if predictor.schema.columns:
        views = [[encoded]] * len(members)
        model = join(
            model.input,
            views,
            list(map(_as_waves, members)),
            predictor.target.head,
            list(member_weights(model)),
        )
    return dataclasses.replace(predictor, model=model, lenses=lenses)


def _as_waves(member: keras.Model) -> keras.Model:
    operations = {type(operation).__name__ for operation in member.operations}
    if "Exp" not in operations:
        return member
    *_, distances, last = (
        layer for layer in member.layers if isinstance(layer, keras.layers.Dense)
    )
    points, (dual, bias) = distances.get_weights()[0].T / -2, last.get_weights()
    shape, random = "laplace" if "Sqrt" in operations else "gaussian", np.random.RandomState(0)
    # The rows themselves, and places between and around them.
    firsts, seconds = points[random.randint(len(points), size=(2, _IMITATED))]
    others = np.where(random.random(firsts.shape) < random.random((_IMITATED, 1)), firsts, seconds)
    places = np.vstack([points, others + random.normal(0, 0.2, others.shape) * points.std(axis=0)])
    weights = np.append(np.full(len(points), 10.0), np.ones(_IMITATED))
    wanted = Examples(
        places.astype(np.float32),
        similarities(shape, places, points) @ dual + bias,
        weights=weights,
    )
    waves = random_waves(shape, points.shape[1], seed=0).astype(np.float32)
    kernel, bias = linear_solution(
        wanted, 0.01, lambda x: np.hstack([np.sin(x @ waves), np.cos(x @ waves)]) / 32
    )
    arrays: list[np.ndarray] = [waves, np.zeros(waves.shape[1]), kernel / 32, bias]
    return keras.Model(
        member.input, Kernel(shape, "plain", len(waves)).layers(arrays, distances.input)
    )
