"""Write a SavedModel or a TFLite file, checked against the ensemble."""

from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    common_flags.define(values, str, "format", "saved_model", "saved_model | tflite.")
    text = "Default: saved_model or ensemble.tflite, in the run folder."
    common_flags.define(values, str, "output", None, text)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.export.formats import named_format
    from keras_ensembles.runs.ensemble import load

    output = Path(values.output or run_dir / named_format(values.format).DEFAULT_NAME).expanduser()
    difference = load(run_dir).export(output, values.format)
    print(f"Wrote {output}. Its scores are within {difference:.1e} of the ensemble's.")
