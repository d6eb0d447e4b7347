"""Run an experiment from a flag file, and write its tables and figures."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from absl import flags

from keras_ensembles.cli import common_flags, console
from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError, TrainingError
from keras_ensembles.study.experiment import (
    ANALYSES,
    MACHINE_SETTINGS,
    PLOTS,
    Context,
    Experiment,
    Row,
    narrow,
)

if TYPE_CHECKING:
    from keras_ensembles.study.results import Results
    from keras_ensembles.study.runner import Cell

_FLAGS: list[tuple[type, str, object, str]] = [
    (str, "run_dir", "runs/paper", "The folder for members, results.json and the outputs."),
    (bool, "dry_run", False, "List the work and its FLOPs, without running it."),
    (bool, "train", True, "With --notrain, only rebuild the outputs from results.json."),
    (int, "runs", 1, "Runs per cell, with the seeds 0, 1, ... For UCI sets, folds."),
    (list, "dataset", [], "Run only these data sets."),
    (list, "samples_per_class", [], "Run only these numbers of images per class."),
    (str, "name", "", "In a flag file: the name of the outputs."),
    (str, "title", "", "In a flag file: the title of the outputs."),
    (str, "analysis", "accuracy", f"In a flag file: {' | '.join(ANALYSES)}."),
    (list, "datasets", [], "In a flag file: the data sets."),
    (list, "sizes", [], "In a flag file: the images per class."),
    (list, "published", [], "In a flag file: the paper's tables to show beside ours."),
    (str, "plot", "sizes", f"In a flag file: {' | '.join(PLOTS)}."),
    (int, "subnetworks", 10, "In a flag file: the number of sub-networks per network."),
    (int, "max_rows", None, "Leave out UCI sets with more rows."),
    (list, "tuning_sets", [], "In a flag file: UCI sets that a recipe was tuned on."),
    (int, "test_examples", None, "In a flag file: the test set size for pre-trained members."),
]
_UNSUPPORTED_SETTINGS = (
    "samples_per_class",
    "time_limit",
    "folds",
    "backbone",
    "backbone_preprocessing",
    "fine_tune",
    "use_names",
    "patches",
    "max_size",
    "false_alarms",
    "networks",
    "target",
    "label_columns",
    "group_column",
    "group_pattern",
    "time_column",
)


def define(values: flags.FlagValues) -> None:
    for flag in _FLAGS:
        common_flags.define(values, *flag)
    text = "In a flag file, repeated: a model, as in `20 x resnet-8-16 loss=cosine`."
    flags.DEFINE_multi_string("row", [], text, flag_values=values)
    text = "In a flag file, repeated: the deep, wide and ensemble rows of equal cost."
    flags.DEFINE_multi_string("budget", [], text, flag_values=values)
    common_flags.define_settings(values, _settings())
    values.set_default("recipe", "paper")


def _settings() -> list[str]:
    """Returns the names of the `train` settings that a study accepts."""
    return [name for name in common_flags.FLAGS if name not in _UNSUPPORTED_SETTINGS]


def run(values: flags.FlagValues) -> None:
    overrides = common_flags.given_settings(values, _settings())
    sizes = _parse_sizes(values.samples_per_class)
    shown, selected = narrow(_experiment(values), values.dataset, sizes, overrides)
    machine = {name: overrides[name] for name in MACHINE_SETTINGS if name in overrides}
    run_dir = Path(values.run_dir).expanduser()
    context = Context(run_dir, machine, download=not values.dry_run)

    from keras_ensembles import files
    from keras_ensembles.study.results import Results
    from keras_ensembles.study.runner import Runner

    analysis = shown.module()
    if values.dry_run:
        _list_work(shown, analysis.cells(selected, context), Results(run_dir))
        return
    with files.locked(run_dir):
        results = Results(run_dir)
        runner = Runner(run_dir, results)
        if values.train:
            cells = analysis.cells(selected, context)
            print(_work_summary(shown, cells, results), flush=True)
            with console.progress() as progress:
                runner.run(cells, Settings(**machine), progress)
        analysis.write(shown, results, run_dir)
    print(f"Wrote {run_dir / shown.name}.md and its other formats. {shown.banner}".strip())
    if runner.failures:
        raise TrainingError(f"{len(runner.failures)} cells of {shown.name} failed; see above.")


def _experiment(values: flags.FlagValues) -> Experiment:
    """Builds the experiment that the flag file describes."""
    budgets = tuple(tuple(map(Row.parse, text.split(","))) for text in values.budget)
    rows = [*map(Row.parse, values.row), *(row for budget in budgets for row in budget)]
    return Experiment(
        name=values.name,
        title=values.title or values.name,
        analysis=values.analysis,
        datasets=tuple(values.datasets),
        rows=tuple(dict.fromkeys(rows)),
        budgets=budgets,
        sizes=tuple(_parse_sizes(values.sizes)),
        seeds=tuple(range(values.runs)),
        published=tuple(values.published),
        plot=values.plot,
        subnetworks=values.subnetworks,
        max_rows=values.max_rows,
        tuning_sets=tuple(values.tuning_sets),
        test_examples=values.test_examples,
    )


def _parse_sizes(texts: Sequence[str]) -> list[int]:
    if not all(text.isdecimal() and int(text) for text in texts):
        raise InputError(f"Images per class are whole numbers from 1. Received: {','.join(texts)}.")
    return list(dict.fromkeys(map(int, texts)))


def _list_work(experiment: Experiment, cells: Sequence["Cell"], results: "Results") -> None:
    """Prints the members and FLOPs that each cell still needs."""
    for cell in cells:
        missing = cell.missing(results)
        teraflops = cell.missing_flops(results) / 1e12
        print(f"{missing:3} of {cell.members:<3} {teraflops:12,.2f} TFLOPs  {cell.key}")
    print(_work_summary(experiment, cells, results))


def _work_summary(experiment: Experiment, cells: Sequence["Cell"], results: "Results") -> str:
    trained = [cell for cell in cells if cell.flops]
    members = sum(cell.missing(results) for cell in trained)
    flops = sum(cell.missing_flops(results) for cell in trained)
    return f"{experiment.name}: {members:,} members to train, {flops / 1e12:,.1f} TFLOPs."
