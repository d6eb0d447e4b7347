"""Predict labels for images or rows, with the uncertainty of each."""

import sys

from absl import flags

from keras_ensembles.cli import common_flags, console, prediction_files
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.errors import InputError


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "An image, a folder of images, an .npz file (its x_test) or a table."
    common_flags.define(values, str, "inputs", None, text)
    common_flags.define(values, str, "output", None, "The CSV to write. Default: standard output.")
    text = "How often a prediction set or interval should hold the true value. Default: 0.9."
    common_flags.define(values, float, "coverage", None, text)
    common_flags.define(values, bool, "probabilities", False, "Add a column for each class.")
    common_flags.define(values, list, "keep_columns", [], "Input columns to copy to the output.")
    text = "For a run that looks for defects: a folder to write a PNG mask of each image to."
    common_flags.define(values, str, "masks", None, text)
    common_flags.define_quantize(values)
    common_flags.define_rules(values)
    common_flags.define_settings(values, READING_SETTINGS)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    inputs = common_flags.required_path(values, "inputs")
    options = common_flags.given_settings(values, READING_SETTINGS) | common_flags.given_rules(
        values
    )
    for name in ("coverage", "probabilities", "keep_columns", "masks", "quantize"):
        options[name] = values[name].value

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.spreadsheets import write_rows

    rows = unreadable = unfamiliar = 0
    with (
        prediction_files.opened(values.output, values.keep_columns) as stream,
        console.reserve_stdout(not values.output),
    ):
        for table in load(run_dir).predict_chunks(inputs, **options):
            write_rows(table, stream, header=not rows)
            rows += len(table)
            unreadable += (table["error"] != "").sum()
            unfamiliar += table["unfamiliar"].eq(True).sum()
        if unreadable == rows:
            first = table.iloc[0]
            raise InputError(f"No input can be read. Check {first['input']}: {first['error']}.")
    if unreadable:
        print(
            f"warning: {unreadable:,} of the inputs cannot be read; see column `error`.",
            file=sys.stderr,
        )
    if values.output:
        print(
            f"Wrote {rows:,} rows to {values.output}. {unfamiliar:,} look unlike the training data."
        )
