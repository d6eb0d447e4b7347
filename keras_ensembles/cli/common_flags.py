"""Defines the flags that several commands share. Those of `Settings` come from its fields."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl import flags

from keras_ensembles.aliases import Keywords
from keras_ensembles.config.settings import FLAGS, Settings
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.errors import InputError

# These settings control how a labelled data set is read.
DATASET_SETTINGS = (
    "data_dir",
    "label_column",
    "label_columns",
    "skip_unreadable",
    *READING_SETTINGS,
)
_RULES: dict[str, tuple[type, str]] = {
    "costs": (
        str,
        "Add `decision`, the class of least expected cost, by a CSV file with the columns true, "
        "predicted and cost. An unlisted mistake costs 1.",
    ),
    "min_accuracy": (
        float,
        "Add `accept`, for predictions that together reach this accuracy, as in 0.95.",
    ),
    "min_recall": (
        str,
        "Add `flagged`, which reaches this recall for a class or tag, as in ill:0.95.",
    ),
    "false_alarms": (
        float,
        "For an anomaly run: the share of good images that may be flagged. Default: the run's own.",
    ),
}
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    list: flags.DEFINE_list,
}


def define(values: flags.FlagValues, kind: type, name: str, default: Any, text: str) -> None:
    """Defines one flag of the Python type `kind`, with `text` as its help."""
    _DEFINERS[kind](name, default, text, flag_values=values)


def define_settings(values: flags.FlagValues, names: Iterable[str] = FLAGS) -> None:
    """Defines a flag for each of the named fields of `Settings`."""
    for name in names:
        field = FLAGS[name]
        choices = " | ".join(field.metadata["choices"])
        text = f"{choices}. {field.metadata['help']}" if choices else field.metadata["help"]
        define(values, field.metadata["kind"], name, field.default, text)


def given_settings(values: flags.FlagValues, names: Iterable[str] = FLAGS) -> Keywords:
    """Returns the validated values of the settings that the user passed."""
    present = (name for name in names if name in values and values[name].present)
    passed: Keywords = {name: values[name].value for name in present}
    checked = Settings(**passed)
    return {name: getattr(checked, name) for name in passed}


def define_rules(values: flags.FlagValues) -> None:
    """Defines the flags of the decision rules."""
    for name, (kind, text) in _RULES.items():
        define(values, kind, name, None, text)


def given_rules(values: flags.FlagValues) -> Keywords:
    return {name: values[name].value for name in _RULES}


def define_quantize(values: flags.FlagValues) -> None:
    text = "Run the pre-trained networks in 8 bits, which is quicker and changes a few predictions."
    define(values, bool, "quantize", False, text)


def define_finished_run(values: flags.FlagValues) -> None:
    """Defines --run_dir for a command that reads a trained run."""
    define(values, str, "run_dir", None, "The folder that `train` wrote.")


def required_path(values: flags.FlagValues, name: str) -> Path:
    """Returns a flag's value as a path, or raises `InputError` if it was not passed."""
    if not values[name].value:
        raise InputError(f"--{name} is needed. {values[name].help}")
    return Path(str(values[name].value)).expanduser()
