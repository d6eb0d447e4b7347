"""Summarises a log: what was predicted in each period, and what has drifted."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.errors import InputError
from keras_ensembles.monitoring import drift_tests
from keras_ensembles.monitoring.drift_tests import Cluster
from keras_ensembles.monitoring.log_file import read_log
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.metrics import accuracy_interval

_INPUTS_PER_PERIOD = 40
_MAX_PERIODS = 12


class Log(NamedTuple):
    """The predictions of one run, without any raw inputs, and counts of the log's other lines."""

    predictions: pd.DataFrame
    unreadable_inputs: int
    other_versions: dict[str, int]
    damaged_lines: int


def load_log(path: Path, version: str) -> Log:
    records, others, unreadable, damaged = [], collections.Counter[str](), 0, 0
    for record in read_log(path):
        if record is None:
            damaged += 1
        elif record["version"] != version:
            others[str(record["version"])] += 1
        elif not record["readable"]:
            unreadable += 1
        else:
            kept = {k: x for k, x in record.items() if not k.startswith("probability_")}
            records.append(kept | {"inputs": bool(record.get("inputs"))})
    if not records:
        advice = f"It has those of {', '.join(others)}. Pass that run as --run_dir."
        raise InputError(
            f"{path} has no prediction of this run, whose version is {version}. "
            f"{advice if others else 'Send the server some inputs first.'}"
        )
    return Log(pd.DataFrame(records), unreadable, dict(others), damaged)


def summarise(
    run: Run, log: Log, clusters: Sequence[Cluster], errors: pd.Series | None
) -> JsonObject:
    """Returns the result of `monitor`. Its periods hold equal numbers of predictions."""
    table = log.predictions if errors is None else log.predictions.assign(error=errors)
    count = int(np.clip(table["hash"].nunique() // _INPUTS_PER_PERIOD, 1, _MAX_PERIODS))
    periods, findings = list[JsonObject](), []
    parts = [table.iloc[rows] for rows in np.array_split(np.arange(len(table)), count)]
    for part in parts:
        differences = drift_tests.differences(run.predictor, part, count)
        drift = None if differences is None else bool(differences)
        periods.append(_figures(part) | {"drift": drift, "differences": differences or []})
    if drifted := [x for x in periods if x["drift"]]:
        findings.append(
            f"{len(drifted)} of {count} periods differ from the training data. In the last of "
            f"them, {', and '.join(drifted[-1]['differences'])}."
        )
    if drift_tests.has_shifting_shares(parts):
        findings.append("The spread of the predictions changes from one period to another.")
    described = [_cluster(table.loc[x.rows]) for x in clusters]
    guess = "a new class" if run.predictor.target.has_probabilities else "a new kind of input"
    for cluster in described:
        shares = cluster.get("class_shares")
        answer = f" The commonest prediction for them is {next(iter(shares))!r}." if shares else ""
        findings.append(
            f"{cluster['predictions']:,} inputs are like each other and unlike the training data, "
            f"and may be {guess}.{answer}"
        )
    return {
        "version": run.config.version,
        "parent": run.config.parent,
        "drift": bool(findings),
        "is_tested": any(x["drift"] is not None for x in periods),
        "findings": findings,
        **_figures(table),
        "unreadable_inputs": log.unreadable_inputs,
        "other_versions": log.other_versions,
        "damaged_lines": log.damaged_lines,
        "periods": periods,
        "clusters": described,
    }


def _cluster(table: pd.DataFrame) -> JsonObject:
    return _figures(table) | {"ids": table["id"].tolist(), "inputs": table["input"].tolist()}


def _figures(table: pd.DataFrame) -> JsonObject:
    figures = {"from": table["time"].min(), "to": table["time"].max(), "predictions": len(table)}
    for name in ("confidence", "prediction", "anomalous", "unfamiliar"):
        if name in table:
            key = f"{name}_share" if table[name].dtype == bool else f"mean_{name}"
            figures[key] = float(table[name].mean())
    for name in {"label", "labels"} & set(table):
        figures["class_shares"] = (table[name].explode().value_counts() / len(table)).to_dict()
    if "error" in table and len(errors := table["error"].dropna().to_numpy()):
        figures["labelled"] = len(errors)
        if "prediction" in table:
            figures["mae"] = float(errors.mean())
        else:
            figures["accuracy"] = float(1 - errors.mean())
            figures["accuracy_interval"] = accuracy_interval(errors == 0, None)
    return figures
