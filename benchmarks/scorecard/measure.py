"""Measures one run through the public interface, in a process of its own."""

import contextlib
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import keras_ensembles
from benchmarks.scorecard.catalogue import CATALOGUE

Record = dict[str, object]

RECALL = 0.9
_METRICS = {"class": "accuracy", "number": "rmse", "anomaly": "false_alarm_rate"}
_IDENTIFIERS = ("pat_id", "pid")  # These tables are sorted by their outcome.
_PREDICT = (
    "import resource, sys; from keras_ensembles.cli.main import run; run(sys.argv[1:]); "
    "x = resource.getrusage(resource.RUSAGE_SELF); print(x.ru_utime + x.ru_stime, "
    "open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def measure(root: Path, name: str, size: int, seed: int, settings: dict[str, object]) -> Record:
    """Trains with `settings` beside the set's own, and returns the promises and the results."""
    entry = CATALOGUE[name]
    old, new = entry.draw(root, size, seed)
    with tempfile.TemporaryDirectory() as scratch:
        old_file, new_file, one_file = (Path(scratch, f"{x}.csv") for x in ("old", "new", "one"))
        for rows, path in ((old, old_file), (new, new_file), (new[:1], one_file)):
            rows.to_csv(path, index=False)
        run_dir = Path(scratch, "run")
        ensemble = keras_ensembles.train(old_file, run_dir, seed=seed, **entry.settings, **settings)
        costs = {
            "train_core_seconds": sum(psutil.Process().cpu_times()[:4]),
            "train_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
        }
        command = [sys.executable, "-c", _PREDICT, "predict", f"--run_dir={run_dir}"]
        done = subprocess.run([*command, f"--inputs={one_file}"], capture_output=True, check=True)
        seconds, kilobytes = map(float, done.stdout.split()[-2:])
        costs |= {"predict_core_seconds": seconds, "predict_megabytes": kilobytes / 1e3}
        return _results(ensemble, old, new, new_file) | costs


def _results(
    ensemble: keras_ensembles.Ensemble, old: pd.DataFrame, new: pd.DataFrame, new_file: Path
) -> Record:
    promised, found = ensemble.metrics, ensemble.evaluate(new_file)
    metric = _METRICS[promised["target"]]
    record = {
        "metric": metric,
        "examples": len(old),
        "new_examples": found["examples"],
        "estimate": promised[metric],
        "interval": promised[f"{metric}_interval"],
        "result": found[metric],
        "coverage": found.get("set_coverage") or found.get("interval_coverage"),
        "calibration_error": found.get("calibration_error"),
        "loss": found.get("log_loss") or found.get("rmse"),
        "roc_auc": found.get("roc_auc"),
        "anomalies_found": found.get("recall"),
        "mean_step_error": found.get("mean_step_error"),
        "validation": promised.get("validation"),
    }
    if metric == "accuracy" and len(ensemble.class_names) == 2:
        rarer = str(old["label"].value_counts().idxmin())
        with contextlib.suppress(keras_ensembles.InputError):  # A class may be too rare for it.
            flagged = ensemble.evaluate(new_file, min_recall=(rarer, RECALL))["flagged"]
            record["recall"] = flagged["recall"]
    if ensemble.plan.backbones and len(old) == 30 * len(ensemble.class_names):
        labels = ensemble.predict(new_file, quantize=True)["label"].to_numpy()
        record["quantized_result"] = float(np.mean(labels == new["label"].to_numpy()))
    if "path" not in old:
        record["peer_loss"] = _best_peer(old, new, metric == "rmse")
    return record


def _best_peer(old: pd.DataFrame, new: pd.DataFrame, is_regression: bool) -> float:
    """Returns the lower loss of a forest and of a linear model, picked in hindsight."""
    both = pd.concat([old, new]).drop(columns=["label", *_IDENTIFIERS], errors="ignore")
    for name in {"day", "date"} & set(both.select_dtypes(exclude="number")):
        both[name] = (pd.to_datetime(both[name]) - pd.Timestamp(0)).dt.days
    numbers = list(both.select_dtypes("number"))
    others = both.drop(columns=numbers).astype(str).fillna("")
    texts = [name for name in others if others[name].str.count(" ").mean() > 3]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in others if name not in texts]),
        *((TfidfVectorizer(sublinear_tf=True), name) for name in texts),
    )
    table = pd.concat([both[numbers], others], axis=1)
    inputs, new_inputs = (
        encoder.fit_transform(table[: len(old)]),
        encoder.transform(table[len(old) :]),
    )
    if is_regression:
        regressors = RandomForestRegressor(random_state=0), RidgeCV(np.geomspace(0.01, 1000, 11))
        predictions = (x.fit(inputs, old["label"]).predict(new_inputs) for x in regressors)
        return min(root_mean_squared_error(new["label"], x) for x in predictions)
    linear = [LogisticRegression(C=c, max_iter=500) for c in (0.1, 1, 30)]
    classifiers = (
        x.fit(inputs, old["label"]) for x in (RandomForestClassifier(random_state=0), *linear)
    )
    return min(
        log_loss(new["label"], x.predict_proba(new_inputs), labels=x.classes_) for x in classifiers
    )
