"""What a release promises. Cutting from `fixtures/surface.txt` needs a line in the changelog."""

import collections
import inspect
import json

import pandas as pd
import samples
from absl import flags

import keras_ensembles
from keras_ensembles.cli import main

PINNED = samples.ROOT / "tests" / "fixtures" / "surface.txt"


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return found.replace(parameters=bare, return_annotation=found.empty)


def python_names():
    for name in keras_ensembles.__all__:
        value = getattr(keras_ensembles, name)
        if not inspect.isclass(value):
            yield f"{name}{signature(value)}"
            continue
        constructed = name.startswith("DeepEnsemble")
        yield (
            f"{name}{signature(value)}"
            if constructed
            else f"{name}: {value.__bases__[-1].__name__}"
        )
        own = [vars(x) for x in value.__mro__ if x.__module__.startswith("keras_ensembles")]
        for attribute, member in collections.ChainMap(*own).items():
            if not attribute.startswith(("_", "set_")):
                yield f"{name}.{attribute}{signature(member) if callable(member) else ''}"


def command_flags():
    for command in main.COMMANDS:
        values = flags.FlagValues()
        main._command(command).define(values)
        yield from (f"{command} --{name}={values[name].default}" for name in values)


def file_keys(run_dir, inputs, cli):
    for name in ("config.json", "metrics.json"):
        yield from (f"{name} {key}" for key in json.loads((run_dir / name).read_text()))
    yield from (f"flops --json {key}" for key in json.loads(cli("flops", "--json")[1]))
    evaluated = cli("evaluate", f"--run_dir={run_dir}", f"--dataset={inputs}", "--json")[1]
    yield from (f"evaluate --json {key}" for key in json.loads(evaluated))
    header = cli("predict", f"--run_dir={run_dir}", f"--inputs={inputs}")[1].splitlines()[0]
    yield f"predict columns {header}"
    columns = pd.read_csv(samples.ROOT / "figures" / "table2a.csv").columns
    yield f"study columns {','.join(columns)}"


def test_the_surface_is_the_pinned_one(table_run, cli, tmp_path):
    samples.plants(seed=1).to_csv(inputs := tmp_path / "more.csv", index=False)
    found = [*python_names(), *command_flags(), *file_keys(table_run, inputs, cli)]
    (tmp_path / PINNED.name).write_text("\n".join(found) + "\n")
    assert sorted(found) == sorted(PINNED.read_text().splitlines()), f"Today's is in {tmp_path}."
