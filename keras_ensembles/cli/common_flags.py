"""Flags that several commands share. Those of `Settings` are made from its fields."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from absl import flags

from keras_ensembles.config.settings import FLAGS, Settings
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.errors import InputError

READING = ("data_dir", "label_column", "label_columns", "skip_unreadable", *READING_SETTINGS)
_DEFINERS: dict[type, Any] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    list: flags.DEFINE_list,
}


def define(values: flags.FlagValues, kind: type, name: str, default: Any, text: str) -> None:
    _DEFINERS[kind](name, default, text, flag_values=values)


def define_settings(values: flags.FlagValues, names: Iterable[str] = FLAGS) -> None:
    for name in names:
        field = FLAGS[name]
        choices = " | ".join(field.metadata["choices"])
        text = f"{choices}. {field.metadata['help']}" if choices else field.metadata["help"]
        define(values, field.metadata["kind"], name, field.default, text)


def given_settings(values: flags.FlagValues, names: Iterable[str] = FLAGS) -> dict[str, Any]:
    """The settings that the user passed, checked."""
    present = (name for name in names if name in values and values[name].present)
    given: dict[str, Any] = {name: values[name].value for name in present}
    checked = Settings(**given)
    return {name: getattr(checked, name) for name in given}


def define_finished_run(values: flags.FlagValues) -> None:
    define(values, str, "run_dir", None, "The folder that `train` wrote.")


def required_path(values: flags.FlagValues, name: str) -> Path:
    if not values[name].value:
        raise InputError(f"--{name} is needed. {values[name].help}")
    return Path(str(values[name].value)).expanduser()
