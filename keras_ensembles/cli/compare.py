"""Score runs on the same labelled data, with a paired interval for each difference."""

import json
from pathlib import Path

from absl import flags

from keras_ensembles.aliases import JsonObject
from keras_ensembles.cli import common_flags, console
from keras_ensembles.cli.verdicts import verdict_text
from keras_ensembles.errors import InputError

_SHARES = ("accuracy", "balanced_accuracy", "interval_coverage", "false_alarm_rate")
_HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "megabytes": "Size in MB",
    "milliseconds": "Time in ms an example",
}


def define(values: flags.FlagValues) -> None:
    text = "Two or more folders that `train` wrote. The others are compared with the first."
    common_flags.define(values, list, "run_dirs", [], text)
    text = "Labelled data that the runs have not seen. Default: their own data, out of fold."
    common_flags.define(values, str, "dataset", None, text)
    common_flags.define(values, bool, "json", False, "Print a JSON object for each run, in a list.")
    common_flags.define_settings(values, common_flags.DATASET_SETTINGS)


def run(values: flags.FlagValues) -> None:
    if len(values.run_dirs) < 2:
        raise InputError(f"--run_dirs is needed, as in a,b. {values['run_dirs'].help}")
    settings = common_flags.given_settings(values, common_flags.DATASET_SETTINGS)

    from keras_ensembles.api.comparing import compare

    with console.reserve_stdout(values.json):
        table = compare([Path(x).expanduser() for x in values.run_dirs], values.dataset, **settings)
    first, *others = records = json.loads(table.to_json(orient="records"))
    if values.json:
        print(json.dumps(records, indent=2))
        return
    figures = [name for name in table if f"{name}_difference" in table]
    for record in others:
        print(verdict_text(record["changes"], first["run"], record["run"]), end="\n\n")
    print(
        f"On {first['examples']:,} examples, with each difference from {first['run']} and its "
        "paired 95% interval:"
    )
    width = max(len(record["run"]) for record in records)
    for name in figures:
        print(_heading(name))
        for record in records:
            difference = "" if record is first else _difference(record, name)
            line = f"  {record['run']:<{width}}  {_formatted(name, record[name]):>8}  {difference}"
            print(line.rstrip())


def _heading(name: str) -> str:
    return _HEADINGS.get(name, name.replace("_", " ").capitalize())


def _difference(record: JsonObject, name: str) -> str:
    difference, low, high = (
        _formatted(name, record.get(f"{name}_difference{end}"), sign="+")
        for end in ("", "_low", "_high")
    )
    return f"{difference} ({low} to {high})" if f"{name}_difference_low" in record else difference


def _formatted(name: str, value: float | None, sign: str = "") -> str:
    if value is None:
        return "–"
    return (
        f"{value:{sign}.1%}"
        if name in _SHARES
        else f"{value:{sign},.{3 if abs(value) < 10 else 1}f}"
    )
