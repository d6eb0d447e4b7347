"""The labelling loop, played through: wrong labels planted and found, and rounds of `suggest`."""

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
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.dataset import Split
from keras_ensembles.data.splitting import balanced_rows
from keras_ensembles.data.folds import deal
from keras_ensembles.ensemble.fitted_ensemble import FittedEnsemble
from keras_ensembles.ensemble.training_data import TrainingData
from keras_ensembles.ensemble.preparing import prepare
from keras_ensembles.ensemble.training_reference import TrainingReference
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.inspection.active_learning import select_by_margin
from keras_ensembles.runs.fitting import train_members
from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Context, Experiment, dataset_name
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, untrained_cell

_FIRST_PER_CLASS, _PER_ROUND, _ROUNDS = 5, 25, 6
_MOST_POOL_PER_CLASS, _NOISY_PER_CLASS = 150, 50
_WAYS = ("suggest", "random")


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    settings = Settings(recipe="pretrained", use_names=False, **context.machine)

    @functools.lru_cache(maxsize=1)
    def pool(source: str) -> TrainingData:
        """Features are computed once for all rounds, as the cache would have it."""
        dataset = with_test_split(source, settings, experiment.test_examples)
        size = min(_MOST_POOL_PER_CLASS, np.bincount(dataset.train.labels).min())
        return prepare(dataset, dataclasses.replace(settings, samples_per_class=size))

    def measure(source: str, seed: int) -> Record:
        data, seeded = pool(source), dataclasses.replace(settings, seed=seed)
        curves = {way: list(_rounds(data, seeded, way)) for way in _WAYS}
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
    unseen: Examples | None,
    settings: Settings,
) -> Iterator[FittedEnsemble]:
    """A run on those rows of the pool, which scores `unseen`."""
    groups = np.arange(len(rows))
    test = Split(unseen.labels, unseen.inputs.__getitem__) if unseen else None
    source = dataclasses.replace(
        pool.source, train=Split(labels, pool.source.train.read), test=test
    )
    train = dataclasses.replace(pool.train[rows], labels=labels, groups=groups)
    folds = deal(labels, groups, 5, settings.seed)
    data = dataclasses.replace(pool, source=source, train=train, test=unseen, folds=folds)
    with tempfile.TemporaryDirectory() as scratch:
        tasks, _ = train_members(source, data, settings, Path(scratch), None)
        yield FittedEnsemble(data, tasks, MemberStore(Path(scratch)))


def _rounds(pool: TrainingData, settings: Settings, way: str) -> Iterator[float]:
    """The test accuracy before each round, and after the last."""
    assert pool.test
    rows, size = (
        balanced_rows(pool.train.labels, pool.target.names, _FIRST_PER_CLASS, settings.seed),
        len(pool.train),
    )
    columns = ("inputs", "labels", "origins")
    both = Examples(
        *(np.concatenate([getattr(x, c) for x in (pool.train, pool.test)]) for c in columns)
    )
    random = np.random.RandomState(settings.seed)
    for _ in range(_ROUNDS + 1):
        with _trained(pool, rows, pool.train.labels[rows], both, settings) as fitted:
            scores = fitted.scored[1]["scores"]
            known = TrainingReference.fit(
                fitted.data, np.arange(len(rows)), fitted.data.train.inputs
            )
        yield pool.target.score(scores[size:], pool.test.labels)
        free = np.setdiff1d(range(size), rows)
        if way == "suggest":
            places = known.place(np.asarray(pool.encoder.statistics(pool.train.inputs[free])))
            picks = select_by_margin(
                pool.target.inspector.margin({"scores": scores[free]}),
                places,
                known.places,
                _PER_ROUND,
            )
        else:
            picks = random.permutation(len(free))[:_PER_ROUND]
        rows = np.union1d(rows, free[picks])


def with_wrong_labels(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A tenth of the labels changed to another class at random, and the rows that were."""
    random, classes, changed = np.random.RandomState(seed), labels.max() + 1, labels.copy()
    rows = random.permutation(len(labels))[: len(labels) // 10]
    changed[rows] = (labels[rows] + random.randint(1, classes, len(rows))) % classes
    return changed, rows


def _wrong_labels_found(pool: TrainingData, settings: Settings) -> float:
    rows = balanced_rows(pool.train.labels, pool.target.names, _NOISY_PER_CLASS, settings.seed)
    labels, wrong = with_wrong_labels(pool.train.labels[rows], settings.seed)
    with _trained(pool, rows, labels, None, settings) as fitted:
        table = fitted.held_out_table()
    assert table is not None
    return float(np.isin(table["input"][: len(wrong)].astype(int), wrong).mean())


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    numbers, lines = [], []
    for name in map(dataset_name, experiment.datasets):
        records = results.by_seed(_prefix(name))
        if not records:
            lines.append({"Data": name, "suggest": outputs.NOT_RUN})
            continue
        numbers += [
            (name, seed, way, _FIRST_PER_CLASS * record["classes"] + _PER_ROUND * at, 100 * value)
            for seed, record in records.items()
            for way in _WAYS
            for at, value in enumerate(record[way])
        ]
        last = pd.DataFrame({way: [100 * r[way][-1] for r in records.values()] for way in _WAYS})
        leads = last["suggest"] - last["random"]
        lines.append({
            "Data": name,
            **{way: outputs.plus_minus(last[way].mean(), last[way].std()) for way in _WAYS},
            "Lead": outputs.signed(leads.mean()),
            "Each seed's lead": ", ".join(map(outputs.signed, leads)),
            "Wrong labels found, %": ", ".join(f"{100 * r['found']:.0f}" for r in records.values()),
        })  # fmt: skip
    table = pd.DataFrame(numbers, columns=["dataset", "seed", "way", "labels", "accuracy"])
    note = (
        f"With the pretrained recipe. Test accuracy in percent after {_ROUNDS} rounds of "
        f"{_PER_ROUND} labels, from {_FIRST_PER_CLASS} per class and a pool of up to "
        f"{_MOST_POOL_PER_CLASS} per class. For the last column a tenth of {_NOISY_PER_CLASS} "
        "labels per class is made wrong: it is the share of those in the first tenth of "
        "held_out.csv, for each seed."
    )
    sections = {"Measured": pd.DataFrame(lines).fillna(outputs.NOTHING)}
    outputs.write_tables(
        experiment, folder, table, sections, [note], _plot(table) if numbers else None
    )


def _plot(table: pd.DataFrame) -> Figure:
    sets = table.groupby("dataset")
    figure = Figure(figsize=(4.2 * len(sets), 3.4), layout="constrained")
    for (name, own), axes in zip(
        sets, figure.subplots(1, len(sets), squeeze=False)[0], strict=True
    ):
        for way, color in zip(_WAYS, outputs.COLORS, strict=False):
            curve = own[own["way"] == way].groupby("labels")["accuracy"]
            axes.errorbar(
                curve.mean().index, curve.mean(), curve.sem(), marker="o", color=color, label=way
            )
        axes.set_title(name, parse_math=False)
        axes.set(xlabel="Labels", ylabel="Test accuracy (%) ± standard error")
        axes.legend(frameon=False)
    return figure
