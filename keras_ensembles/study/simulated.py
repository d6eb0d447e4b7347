"""Runs the second paper's simulated example: a disc of positives, surrounded by label noise."""

import base64
import functools
import math
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.decomposition.subnetworks import logits_of
from keras_ensembles.execution.scheduler import Task
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.planning.tasks import plan_members
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.study import outputs
from keras_ensembles.study.decorrelation import decomposition_record, key_prefix
from keras_ensembles.study.experiment import Context, Experiment
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, Plan
from keras_ensembles.study.table_sets import fit_forest, prepare_split, training_flops

_RADIUS = 0.3
_NOISE_RATE = 0.15
# The 400 training points and the 10,000 test points lie on even grids of these sizes.
_TRAIN_GRID_SIZE = 20
_TEST_GRID_SIZE = 100
_SUBNETWORK = "Sub-network"
_PUBLISHED = {
    "Network": "85",
    "Random forest": "84",
    _SUBNETWORK: "79–82",
    "Error correlation": "0.60",
}


def _grid(size: int) -> np.ndarray:
    steps = np.linspace(-1, 1, size)
    return np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)


def _bayes_rule(points: np.ndarray) -> np.ndarray:
    """Returns whether each point lies in the disc, which is the best possible prediction."""
    return np.asarray(np.linalg.norm(points, axis=1) <= _RADIUS)


def _sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the training points followed by the test points, and their noisy labels."""
    points = np.vstack([_grid(_TRAIN_GRID_SIZE), _grid(_TEST_GRID_SIZE)])
    flipped = np.random.RandomState(seed).uniform(size=len(points)) < _NOISE_RATE
    return points, (_bayes_rule(points) | flipped).astype(int)


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns a cell for each seed."""
    all_cells = []
    for seed in experiment.seeds:
        settings = experiment.rows[0].settings(seed=seed, **context.machine)
        flops = functools.partial(
            training_flops, settings, DataSummary("disc", 2, _TRAIN_GRID_SIZE**2, (2,))
        )
        plan = functools.partial(_plan, settings, experiment.subnetworks)
        all_cells.append(Cell(f"{key_prefix(experiment, 'disc')}{seed}", 1, flops, plan))
    return all_cells


def _plan(settings: Settings, count: int) -> Plan:
    points, labels = _sample(settings.seed)
    train, test = np.split(np.arange(len(points)), [_TRAIN_GRID_SIZE**2])
    data = prepare_split(pd.DataFrame(points, columns=["x", "y"]), labels, (train, test), settings)
    task = plan_members(settings, data)[0]
    return [task], functools.partial(_record, data, task, count)


def _record(data: TrainingData, task: Task, count: int, store: MemberStore) -> Record:
    """Returns a record with each classifier's predictions on the test grid, packed as bits.

    Both the accuracies and the figure are computed from those.
    """
    (test,) = task.held_out
    record, subnetworks = decomposition_record(task, store, count)
    forest = fit_forest(data.train, task.job.seed)
    surfaces = {
        "Bayes rule": _bayes_rule(_grid(_TEST_GRID_SIZE)),
        "Network": store.logits(task.job, test).argmax(axis=-1),
        "Random forest": forest.predict(test.inputs),
        "One tree": forest.estimators_[0].predict(test.inputs),
    }
    if subnetworks:
        for number, logits in enumerate(logits_of(subnetworks, test.inputs), start=1):
            surfaces[f"{_SUBNETWORK} {number}"] = logits.argmax(axis=-1)
    packed = {
        name: base64.b64encode(np.packbits(predictions > 0).tobytes()).decode()
        for name, predictions in surfaces.items()
    }
    return {**record, "seed": task.job.seed, "surfaces": packed}


def _unpack_surfaces(record: Record) -> dict[str, np.ndarray]:
    """Unpacks a record's predictions on the test grid, by classifier."""
    return {
        name: np.unpackbits(np.frombuffer(base64.b64decode(text), np.uint8))
        for name, text in record["surfaces"].items()
    }


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the table of accuracies and the figure of decision surfaces."""
    records = [
        r for key, r in results.records.items() if key.startswith(key_prefix(experiment, "disc"))
    ]
    rows = []
    for record in records:
        noisy = _sample(record["seed"])[1][_TRAIN_GRID_SIZE**2 :]
        surfaces = _unpack_surfaces(record)
        for name, surface in surfaces.items():
            scores = [100 * np.mean(surface == truth) for truth in (noisy, surfaces["Bayes rule"])]
            rows.append((record["seed"], name.rstrip(" 0123456789"), *scores))
    table = pd.DataFrame(rows, columns=["seed", "rule", "noisy_accuracy", "clean_accuracy"])
    correlations = pd.Series(
        [record.get("mean_error_correlation") for record in records], dtype=float
    )
    metrics = {}
    for rule in ("Bayes rule", "Network", "Random forest", "One tree", _SUBNETWORK):
        runs = table[table["rule"] == rule]
        metrics[rule] = [runs["noisy_accuracy"].astype(float), runs["clean_accuracy"].astype(float)]
    metrics["Error correlation"] = [correlations, correlations[:0]]
    absent = outputs.NOTHING if records else outputs.NOT_RUN
    text_rows = []
    for rule, columns in metrics.items():
        measured = [outputs.plus_minus(column.mean(), column.std(), absent) for column in columns]
        text_rows.append((rule, *measured, _PUBLISHED.get(rule, outputs.NOTHING)))
    text = pd.DataFrame(
        text_rows,
        columns=["Rule", "On fresh noisy labels", "On the Bayes rule's labels", "Published"],
    )
    outcomes = ", ".join(f"seed {record['seed']} {record['outcome']}" for record in records)
    notes = [
        "Accuracy in percent on 10,000 points: mean ± standard deviation.",
        f"Runs: {outcomes or 'none'}.",
    ]
    figure = _plot(max(records, key=lambda record: len(record["surfaces"]))) if records else None
    outputs.write_tables(experiment, folder, table, {"Accuracy": text}, notes, figure)


def _plot(record: Record) -> Figure:
    surfaces = _unpack_surfaces(record)
    points, labels = (part[: _TRAIN_GRID_SIZE**2] for part in _sample(record["seed"]))
    panel_rows = math.ceil(len(surfaces) / 4)
    figure = Figure(figsize=(9, 2.4 * panel_rows + 0.3), layout="constrained")
    for position, (name, surface) in enumerate(surfaces.items(), start=1):
        axes = figure.add_subplot(panel_rows, 4, position)
        colors = ListedColormap(["white", "#a9d3ee"])
        axes.imshow(
            surface.reshape(_TEST_GRID_SIZE, -1),
            colors,
            origin="lower",
            extent=(-1, 1, -1, 1),
            vmin=0,
            vmax=1,
        )
        axes.scatter(points[labels == 1, 0], points[labels == 1, 1], s=5, c=outputs.COLORS[1])
        axes.set(xticks=[], yticks=[], xlim=(-1.02, 1.02), ylim=(-1.02, 1.02))
        axes.set_title(name, size=10)
    caption = f"Shaded: predicted positive. Dots: positive training points. Seed {record['seed']}."
    figure.supxlabel(caption, size=9)
    return figure
