"""Choose the unlabelled inputs that are most worth labelling next."""

from typing import Any

from absl import flags

from keras_ensembles.cli import common_flags, console, prediction_files
from keras_ensembles.data.schema import POOL_SETTINGS


def define(values: flags.FlagValues) -> None:
    common_flags.define(
        values, str, "run_dir", None, "The run. Without one, the picks cover the inputs."
    )
    common_flags.define(values, str, "inputs", None, "Unlabelled images or rows, as for predict.")
    common_flags.define(values, int, "count", 20, "How many to choose.")
    common_flags.define(values, str, "output", None, "The CSV to write. Default: standard output.")
    common_flags.define(values, list, "keep_columns", [], "Columns of a table to carry through.")
    common_flags.define_settings(values, POOL_SETTINGS)


def run(values: flags.FlagValues) -> None:
    inputs, options = (
        common_flags.required_path(values, "inputs"),
        common_flags.given_settings(values),
    )

    from keras_ensembles.runs.ensemble import load
    from keras_ensembles.runs.pool import suggest
    from keras_ensembles.spreadsheets import write_rows

    with prediction_files.opened(values.output) as stream, console.progress() as progress:
        shown = progress if values.output else None  # Otherwise it would mix with the rows.
        if values.run_dir:
            options["keep_columns"] = values.keep_columns
        choose: Any = load(values.run_dir).suggest if values.run_dir else suggest
        table = choose(inputs, values.count, progress=shown, **options)
        write_rows(table, stream)
    if values.output:
        print(f"Wrote {len(table):,} inputs to {values.output}, the most useful first.")
