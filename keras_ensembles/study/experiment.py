"""Defines the experiment that a flag file describes, and how `train`'s flags alter it."""

import dataclasses
import importlib
import re
from pathlib import Path
from types import ModuleType
from typing import Any

from keras_ensembles.aliases import Keywords
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.settings import FLAGS, Settings
from keras_ensembles.errors import InputError, unknown_name

ANALYSES = ("accuracy", "cost", "simulated", "uci", "decorrelation", "claims")
# An analysis can also be a module in the checkout's `benchmarks` package.
_BENCHMARK_PATTERN = r"benchmarks\.\w+"
PLOTS = ("sizes", "budgets", "losses", "time", "rows", "bars")
# These settings say where and how to compute, so they are not part of a result's key.
MACHINE_SETTINGS = ("data_dir", "workers", "ray_address", "precision", "skip_unreadable")
# The experiment's grid sets these, so a row cannot have them as options.
_GRID_SETTINGS = ("model", "members", "samples_per_class", "seed")
_UNSUPPORTED = (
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
    "group_column",
    "group_pattern",
)
# Every row has these options unless it says otherwise, so they are left out of its name.
_DEFAULT_OPTIONS = {"recipe": "paper", "loss": "cross_entropy"}


@dataclasses.dataclass(frozen=True)
class Row:
    """A row of a results table, written as `20 x resnet-8-16 loss=cosine`.

    If several models are joined by `+`, the members take them in turn.
    """

    members: int
    model: str
    options: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Row":
        match = re.fullmatch(r"(?:(\d+) *[x×] *)?(\S+)((?: +\w+=\S+)*)", text.strip())
        if match is None:
            raise InputError(
                f"A row is written as `20 x resnet-8-16 loss=cosine`. Received: {text!r}."
            )
        options = dict(_parse_option(*word.split("=", 1)) for word in match[3].split())
        model = "+".join(str(ModelName.parse(name)) for name in match[2].split("+"))
        return cls(int(match[1] or 1), model).changed(options)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.model.split("+"))

    def changed(self, options: Keywords) -> "Row":
        """Returns a copy of the row with these options added or replaced."""
        merged = dict(self.options) | dict(options)
        kept = ((key, value) for key, value in merged.items() if _DEFAULT_OPTIONS.get(key) != value)
        row = dataclasses.replace(self, options=tuple(sorted(kept)))
        row.settings()  # This raises an error for an invalid value.
        return row

    def settings(self, **others: Any) -> Settings:
        """Returns the settings that train this row, with `others` as overrides."""
        options = {"recipe": "paper", "folds": 0, **dict(self.options), **others}
        return Settings(model=self.models, members=self.members, **options)

    def option(self, name: str) -> Any:
        return dict(self.options).get(name, _DEFAULT_OPTIONS.get(name))

    @property
    def series(self) -> str:
        """The row's name without its number of members. Rows of one series share members."""
        return " ".join([self.model, *(f"{key}={value}" for key, value in self.options)])

    def __str__(self) -> str:
        return f"{self.members} × {self.series}"


def _parse_option(name: str, text: str) -> tuple[str, Any]:
    """Parses a row's `name=text` option into the type of that setting."""
    kinds = {name: field.metadata["kind"] for name, field in FLAGS.items()}
    allowed = kinds.keys() - {*MACHINE_SETTINGS, *_GRID_SETTINGS, *_UNSUPPORTED}
    if name not in allowed:
        raise unknown_name("row option", name, allowed)
    try:
        if kinds[name] is bool:
            return name, {"true": True, "false": False}[text.lower()]
        if kinds[name] is list:
            return name, (text,)
        return name, kinds[name](text)
    except (KeyError, ValueError):
        raise InputError(
            f"Row option {name} takes {kinds[name].__name__}. Received: {text!r}."
        ) from None


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The contents of a flag file. Construction raises `InputError` for invalid values."""

    name: str
    title: str
    analysis: str
    datasets: tuple[str, ...]
    rows: tuple[Row, ...]
    # A budget is three rows of equal cost: deep, wide and ensemble.
    budgets: tuple[tuple[Row, ...], ...] = ()
    sizes: tuple[int, ...] = ()
    seeds: tuple[int, ...] = (0,)
    published: tuple[str, ...] = ()
    plot: str = "sizes"
    subnetworks: int = 10
    max_rows: int | None = None
    tuning_sets: tuple[str, ...] = ()
    test_examples: int | None = None
    # These say how the command's flags made the experiment depart from its flag file.
    changes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.name):
            raise InputError("`study` needs an experiment, such as --flagfile=flags/table2a.cfg.")
        benchmark = re.fullmatch(_BENCHMARK_PATTERN, self.analysis)
        for kind, value, known in (
            ("analysis", "claims" if benchmark else self.analysis, ANALYSES),
            ("plot", self.plot, PLOTS),
        ):
            if value not in known:
                raise unknown_name(kind, value, known)
        if any(len(budget) != 3 for budget in self.budgets):
            raise InputError("A --budget names three rows: deep, wide, ensemble.")
        if not (self.rows or benchmark or self.analysis == "claims") or not self.seeds:
            raise InputError(f"{self.name} needs a --row or a --budget, and --runs of 1 or more.")
        if self.analysis == "accuracy" and not (self.datasets and self.sizes):
            raise InputError(f"{self.name} needs --datasets and --sizes.")

    def module(self) -> ModuleType:
        """Imports the analysis, which is a module with the functions `cells` and `write`."""
        if self.analysis in ANALYSES:
            return importlib.import_module(f"{__package__}.{self.analysis}")
        try:
            return importlib.import_module(self.analysis)
        except ModuleNotFoundError as error:
            raise InputError(
                f"{self.analysis} cannot be imported ({error}). Run `./run_all.sh {self.name}` in "
                "the checkout."
            ) from error

    @property
    def banner(self) -> str:
        """The warning that every output of a changed experiment carries. It is otherwise empty."""
        return f"NOT THE PAPER'S PROTOCOL: {', '.join(self.changes)}" if self.changes else ""


@dataclasses.dataclass(frozen=True)
class Context:
    """Says where an experiment runs."""

    run_dir: Path
    # It holds those of the `MACHINE_SETTINGS` that the user passed.
    machine: Keywords
    download: bool = True


def dataset_name(source: str) -> str:
    return Path(source).stem


def narrow(
    full: Experiment, datasets: list[str], sizes: list[int], overrides: Keywords
) -> tuple[Experiment, Experiment]:
    """Applies the command's flags to an experiment.

    Returns the experiment that the outputs show, and the part of it to run. A value that the
    experiment already has selects its cells, and the outputs still show the rest. Any other value
    changes the experiment, which is then labelled and shown without published numbers.
    """
    options = {}
    selectors = {}
    for name, value in overrides.items():
        if name in (*MACHINE_SETTINGS, *_GRID_SETTINGS):
            continue
        if any(row.option(name) == value for row in full.rows):
            selectors[name] = value
        else:
            options[name] = value
    shown = _with_changes(full, datasets, sizes, options)
    if overrides.get("seed"):
        shown = dataclasses.replace(
            shown, seeds=tuple(overrides["seed"] + seed for seed in shown.seeds)
        )

    models = [str(ModelName.parse(model)) for model in overrides.get("model", ())]
    known = {model for row in shown.rows for model in row.models}
    for model in set(models) - known:
        raise unknown_name(f"model of {full.name}:", model, known)
    rows = [row for row in shown.rows if all(row.option(k) == v for k, v in selectors.items())]
    rows = [row for row in rows if not models or set(row.models) & set(models)]
    if "members" in overrides:
        shown, rows = _cap_members(shown, rows, overrides["members"])
    return shown, dataclasses.replace(
        shown,
        rows=tuple(rows),
        datasets=tuple(datasets or shown.datasets),
        sizes=tuple(sizes or shown.sizes),
    )


def _with_changes(
    full: Experiment, datasets: list[str], sizes: list[int], options: Keywords
) -> Experiment:
    """Applies the data sets, sizes and options that the flag file does not have."""
    changes = [f"{key}={value}" for key, value in options.items()]
    shown = dataclasses.replace(
        full,
        rows=tuple(dict.fromkeys(row.changed(options) for row in full.rows)),
        budgets=tuple(tuple(row.changed(options) for row in budget) for budget in full.budgets),
    )
    names = set(map(dataset_name, datasets))
    if "digits" in names - set(full.datasets) or (full.datasets and names - set(full.datasets)):
        shown = dataclasses.replace(shown, datasets=tuple(datasets))
        changes.insert(0, f"dataset={','.join(sorted(names))}")
    if set(sizes) - set(full.sizes):
        shown = dataclasses.replace(shown, sizes=tuple(sizes))
        changes.append(f"samples_per_class={','.join(map(str, sizes))}")
    return _mark_changed(shown, changes)


def _cap_members(shown: Experiment, rows: list[Row], members: int) -> tuple[Experiment, list[Row]]:
    """Limits the ensembles to `members`. If that makes a new row, the experiment is changed."""

    def cap(row: Row) -> Row:
        return dataclasses.replace(row, members=min(row.members, members))

    if not set(map(cap, rows)) <= set(shown.rows):
        shown = dataclasses.replace(
            _mark_changed(shown, [f"members={members}"]),
            rows=tuple(dict.fromkeys(map(cap, shown.rows))),
            budgets=tuple(tuple(map(cap, budget)) for budget in shown.budgets),
        )
    return shown, list(dict.fromkeys(map(cap, rows)))


def _mark_changed(experiment: Experiment, changes: list[str]) -> Experiment:
    """Records the changes, and drops the published numbers, which no longer compare."""
    if not changes:
        return experiment
    return dataclasses.replace(experiment, changes=(*experiment.changes, *changes), published=())
