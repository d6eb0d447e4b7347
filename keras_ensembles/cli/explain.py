"""Explain predictions, with heat maps for images and column contributions for rows."""

from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console
from keras_ensembles.data.schema import READING_SETTINGS


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "The images or rows to explain. Default: the report's images, or the held-out rows."
    common_flags.define(values, str, "inputs", None, text)
    text = "The folder to write. Default: explanations, in the run folder."
    common_flags.define(values, str, "output", None, text)
    text = "The class or tag to explain. Default: a rare class, or else each row's prediction."
    common_flags.define(values, str, "label", None, text)
    common_flags.define_settings(values, ("label_column", *READING_SETTINGS))


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    inputs = common_flags.required_path(values, "inputs") if values.inputs else None
    output = Path(values.output or run_dir / "explanations").expanduser()
    settings = common_flags.given_settings(values)

    from keras_ensembles.api.ensemble import load

    with console.progress() as progress:
        table = load(run_dir).explain(
            output, inputs, label=values.label, progress=progress, **settings
        )
    print(table.head(10).to_string(index=False, float_format="{:.3f}".format))
    print(f"Wrote {output}.")
