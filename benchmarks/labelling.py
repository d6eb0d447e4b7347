"""Simulates active learning with `suggest`, and counts how many planted wrong labels are found."""

import contextlib
import dataclasses
import functools
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.pretrained import with_test_split
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Split
from keras_ensembles.data.examples import Examples, take_rows
from keras_ensembles.data.splitting import Splitter, balanced_rows, make_folds
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.configs import data_config
from keras_ensembles.fitting.fitted_ensemble import FittedEnsemble
from keras_ensembles.fitting.members import train_members
from keras_ensembles.fitting.reference import fit_reference
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.prediction.active_learning import select_by_margin
from keras_ensembles.selection.steps import prepare
from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Context, Experiment, dataset_name
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, untrained_cell
from keras_ensembles.targets.inspectors.kinds import inspector

_INITIAL_PER_CLASS = 5
_PER_ROUND = 25
_ROUNDS = 6
_MAX_POOL_PER_CLASS = 150
_NOISY_PER_CLASS = 50
_FOLDS = 5
_STRATEGIES = ("suggest", "random")


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    settings = Settings(recipe="pretrained", use_names=False, **context.machine)

    @functools.lru_cache(maxsize=1)
    def pool(source: str) -> TrainingData:
        """Encodes the pool once for all rounds, as the feature cache would for a user."""
        dataset = with_test_split(source, settings, experiment.test_examples)
        size = min(_MAX_POOL_PER_CLASS, np.bincount(dataset.train.labels).min())
        return prepare(dataset, dataclasses.replace(settings, samples_per_class=size))

    def measure(source: str, seed: int) -> Record:
        data = pool(source)
        seeded = dataclasses.replace(settings, seed=seed)
        curves = {name: list(_learning_curve(data, seeded, name)) for name in _STRATEGIES}
        return {
            **curves,
            "classes": data.summary.classes,
            "found": _wrong_labels_found(data, seeded),
        }

    return [
        untrained_cell(f"{_prefix(source)}{seed}", functools.partial(measure, source, seed))
        for source, seed in itertools.product(experiment.datasets, experiment.seeds)
    ]


def _prefix(source: str) -> str:
    return f"labelling {dataset_name(source)} seed="


@contextlib.contextmanager
def _trained(
    pool: TrainingData,
    rows: np.ndarray,
    labels: np.ndarray,
    test: Examples | None,
    settings: Settings,
) -> Iterator[FittedEnsemble]:
    """Trains on these rows of the pool with these labels, and predicts `test`."""
    groups = np.arange(len(rows))
    # The test examples are encoded already, so their split has no inputs to read.
    test_split = Split(test.labels, lambda subset: pd.DataFrame(index=subset)) if test else None
    train_split = Split(labels, pool.source.train[rows].read)
    source = dataclasses.replace(pool.source, train=train_split, test=test_split)
    train = dataclasses.replace(pool.train[rows], labels=labels, groups=groups)
    folds = make_folds(Splitter(_FOLDS, settings.seed), labels, groups)
    data = dataclasses.replace(
        pool, settings=settings, source=source, train=train, test=test, folds=folds
    )
    with tempfile.TemporaryDirectory() as scratch:
        tasks, _ = train_members(data, Path(scratch), data_config(None, settings, data))
        yield FittedEnsemble(data, tasks, MemberStore(Path(scratch)))


def _concatenate(first: Examples, second: Examples) -> Examples:
    assert first.content_hashes is not None and second.content_hashes is not None
    return Examples(
        {name: np.concatenate([x, second.features[name]]) for name, x in first.features.items()},
        np.concatenate([first.labels, second.labels]),
        np.concatenate([first.content_hashes, second.content_hashes]),
    )


def _learning_curve(pool: TrainingData, settings: Settings, strategy: str) -> Iterator[float]:
    """Yields the test accuracy before each round, and after the last."""
    assert pool.test
    pool_size = len(pool.train)
    pool_and_test = _concatenate(pool.train, pool.test)
    labels = pool.train.labels
    labelled = balanced_rows(labels, pool.target.names, _INITIAL_PER_CLASS, settings.seed)
    random = np.random.RandomState(settings.seed)

    def embedding(rows: np.ndarray) -> np.ndarray:
        return np.asarray(pool.preprocessor.embedding(take_rows(pool.train.features, rows)))

    for _ in range(_ROUNDS + 1):
        with _trained(pool, labelled, labels[labelled], pool_and_test, settings) as fitted:
            scores = fitted.scored[1]["scores"]
        yield pool.target.score(scores[pool_size:], pool.test.labels)
        unlabelled = np.setdiff1d(np.arange(pool_size), labelled)
        if strategy == "suggest":
            all_rows = np.arange(len(labelled))
            reference = fit_reference(fitted.data, all_rows, embedding(labelled))
            margins = inspector(pool.target).margin({"scores": scores[unlabelled]})
            projections = reference.project(embedding(unlabelled))
            picks = select_by_margin(margins, projections, reference.projections, _PER_ROUND)
        else:
            picks = random.permutation(len(unlabelled))[:_PER_ROUND]
        labelled = np.union1d(labelled, unlabelled[picks])


def with_wrong_labels(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Moves a tenth of the labels to a random other class. Returns the labels and those rows."""
    random = np.random.RandomState(seed)
    classes = labels.max() + 1
    rows = random.permutation(len(labels))[: len(labels) // 10]
    noisy = labels.copy()
    noisy[rows] = (labels[rows] + random.randint(1, classes, len(rows))) % classes
    return noisy, rows


def _wrong_labels_found(pool: TrainingData, settings: Settings) -> float:
    """Returns the share of the planted wrong labels in the first tenth of `held_out.csv`."""
    rows = balanced_rows(pool.train.labels, pool.target.names, _NOISY_PER_CLASS, settings.seed)
    labels, wrong = with_wrong_labels(pool.train.labels[rows], settings.seed)
    with _trained(pool, rows, labels, None, settings) as fitted:
        table = fitted.held_out_table()
    assert table is not None
    return float(np.isin(table["input"][: len(wrong)].astype(int), wrong).mean())


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    points = []
    lines = []
    for name in map(dataset_name, experiment.datasets):
        records = results.by_seed(_prefix(name))
        if not records:
            lines.append({"Data": name, "suggest": outputs.NOT_RUN})
            continue
        for (seed, record), strategy in itertools.product(records.items(), _STRATEGIES):
            for round_number, accuracy in enumerate(record[strategy]):
                labels = _INITIAL_PER_CLASS * record["classes"] + _PER_ROUND * round_number
                points.append((name, seed, strategy, labels, 100 * accuracy))
        final = pd.DataFrame({x: [100 * r[x][-1] for r in records.values()] for x in _STRATEGIES})
        leads = final["suggest"] - final["random"]
        lines.append({
            "Data": name,
            **{x: outputs.plus_minus(final[x].mean(), final[x].std()) for x in _STRATEGIES},
            "Lead": outputs.signed(leads.mean()),
            "Each seed's lead": ", ".join(map(outputs.signed, leads)),
            "Wrong labels found, %": ", ".join(f"{100 * r['found']:.0f}" for r in records.values()),
        })  # fmt: skip
    table = pd.DataFrame(points, columns=["dataset", "seed", "way", "labels", "accuracy"])
    note = (
        f"With the pretrained recipe. Test accuracy in percent after {_ROUNDS} rounds of "
        f"{_PER_ROUND} labels, from {_INITIAL_PER_CLASS} per class and a pool of up to "
        f"{_MAX_POOL_PER_CLASS} per class. For the last column a tenth of {_NOISY_PER_CLASS} "
        "labels per class is made wrong: it is the share of those in the first tenth of "
        "held_out.csv, for each seed."
    )
    sections = {"Measured": pd.DataFrame(lines).fillna(outputs.NOTHING)}
    outputs.write_tables(
        experiment, folder, table, sections, [note], _plot(table) if points else None
    )


def _plot(table: pd.DataFrame) -> Figure:
    sets = table.groupby("dataset")
    figure = Figure(figsize=(4.2 * len(sets), 3.4), layout="constrained")
    (panels,) = figure.subplots(1, len(sets), squeeze=False)
    for (name, points), axes in zip(sets, panels, strict=True):
        for strategy, color in zip(_STRATEGIES, outputs.COLORS, strict=False):
            curve = points[points["way"] == strategy].groupby("labels")["accuracy"]
            means = curve.mean()
            axes.errorbar(means.index, means, curve.sem(), marker="o", color=color, label=strategy)
        axes.set_title(name, parse_math=False)
        axes.set(xlabel="Labels", ylabel="Test accuracy (%) ± standard error")
        axes.legend(frameon=False)
    return figure
