"""Choose the unlabelled inputs that are most worth labelling next."""

from typing import Any

from absl import flags

from keras_ensembles.cli import common_flags, console, prediction_files
from keras_ensembles.data.schema import POOL_SETTINGS


def define(values: flags.FlagValues) -> None:
    common_flags.define(
        values, str, "run_dir", None, "A trained run. Without one, a diverse sample is chosen."
    )
    common_flags.define(values, str, "inputs", None, "Unlabelled images or rows, as for predict.")
    common_flags.define(values, int, "count", 20, "The number of inputs to choose.")
    common_flags.define(values, str, "output", None, "The CSV to write. Default: standard output.")
    common_flags.define(values, list, "keep_columns", [], "Input columns to copy to the output.")
    common_flags.define_settings(values, POOL_SETTINGS)


def run(values: flags.FlagValues) -> None:
    inputs = common_flags.required_path(values, "inputs")
    options = common_flags.given_settings(values)

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.api.pool import suggest
    from keras_ensembles.spreadsheets import write_rows

    with (
        prediction_files.opened(values.output, values.keep_columns) as stream,
        console.progress() as progress,
    ):
        # Progress is only shown when the rows go to a file, so that the two do not mix.
        callback = progress if values.output else None
        if values.run_dir:
            options["keep_columns"] = values.keep_columns
        choose: Any = load(values.run_dir).suggest if values.run_dir else suggest
        table = choose(inputs, values.count, progress=callback, **options)
        write_rows(table, stream)
    if values.output:
        print(f"Wrote {len(table):,} inputs to {values.output}, the most useful first.")
