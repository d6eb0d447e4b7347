"""Scores the `pretrained` recipe beside logistic regression on one backbone's last layer."""

import dataclasses
import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.planning.steps import open_for_training
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.study import outputs
from keras_ensembles.study.accuracy import with_test_halves
from keras_ensembles.study.experiment import Context, Experiment, dataset_name
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, untrained_cell

_METRICS = ("examples", "accuracy", "cross_fitted_accuracy", "calibration_error", "set_coverage")


def _prefix(dataset: str, size: int) -> str:
    return f"pretrained {dataset_name(dataset)} N={size} seed="


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    settings = Settings(recipe="pretrained", use_names=False, **context.machine)

    def measure(source: str, size: int, seed: int) -> Record:
        dataset = with_test_split(source, settings, experiment.test_examples)
        chosen = dataclasses.replace(settings, samples_per_class=size, seed=seed)
        with trained_in_memory(dataset, chosen) as fitted:
            metrics = fitted.metrics()
        return {**{key: metrics[key] for key in _METRICS}, "logistic": _logistic(fitted.data)}

    return [
        untrained_cell(
            f"{_prefix(source, size)}{seed}", functools.partial(measure, source, size, seed)
        )
        for source, size, seed in itertools.product(
            experiment.datasets, experiment.sizes, experiment.seeds
        )
    ]


def _logistic(data: TrainingData) -> dict[str, float]:
    """Returns the test accuracy of logistic regression on each backbone's last layer."""
    assert data.test
    last_layers = {block.source: block for block in data.preprocessor.blocks}
    accuracies = {}
    for backbone, block in last_layers.items():
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        model.fit(data.train.features[block.name], data.train.labels)
        accuracies[backbone] = model.score(data.test.features[block.name], data.test.labels)
    return accuracies


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    tables = []
    accuracy = []
    uncertainty = []
    for source, size in itertools.product(experiment.datasets, experiment.sizes):
        cell = {"Data": dataset_name(source), "N": size}
        records = results.by_seed(_prefix(source, size))
        if not records:
            accuracy.append(cell | {"Ensemble": outputs.NOT_RUN})
            continue
        runs = pd.DataFrame(records.values(), columns=_METRICS)
        logistic = 100 * pd.DataFrame(record["logistic"] for record in records.values())
        best = logistic.mean().idxmax()
        ours = 100 * runs["accuracy"]
        ids = {"dataset": cell["Data"], "samples_per_class": size, "seed": list(records)}
        tables.append(pd.DataFrame(ids).join(runs).join(logistic.add_prefix("logistic_") / 100))
        accuracy.append(cell | {
            "Ensemble": outputs.plus_minus(ours.mean(), ours.std()),
            "Each seed": ", ".join(f"{value:.2f}" for value in ours),
            "Test images": runs["examples"][0],
            "Logistic regression": outputs.plus_minus(logistic[best].mean(), logistic[best].std()),
            "On": best,
        })  # fmt: skip
        errors = 100 * runs["cross_fitted_accuracy"] - ours
        uncertainty.append(cell | {
            "Estimate less test accuracy": ", ".join(map(outputs.signed, errors)),
            "Calibration error": ", ".join(f"{value:.3f}" for value in runs["calibration_error"]),
            "90% sets cover": ", ".join(f"{100 * value:.1f}" for value in runs["set_coverage"]),
        })  # fmt: skip
    note = (
        "Test accuracy in percent: mean ± standard deviation over seeds. N is images per class. "
        "Logistic regression is on the last layer of the run's backbone that does best on the test "
        "images, which flatters it. The runs have --nouse_names. "
        "They use outside weights, unlike every other table."
    )
    sections = {
        "Accuracy": pd.DataFrame(accuracy, dtype=object).fillna(outputs.NOTHING),
        "Uncertainty, for each seed": pd.DataFrame(uncertainty),
    }
    table = pd.concat(tables) if tables else pd.DataFrame()
    outputs.write_tables(experiment, folder, table, sections, [note])


@functools.lru_cache(maxsize=1)
def with_test_split(source: str, settings: Settings, max_size: int | None) -> Dataset:
    """Opens a data set with up to `max_size` evenly spaced test examples, held in memory."""
    dataset = with_test_halves(open_for_training(source, settings))
    assert dataset.test
    count = len(dataset.test.labels)
    size = min(max_size or count, count)
    sample = dataset.test[np.linspace(0, count, size, endpoint=False).astype(int)]
    frame = sample.read_all()
    test = Split(sample.labels, lambda rows: frame.iloc[rows])
    return dataclasses.replace(dataset, test=test, published=True)
