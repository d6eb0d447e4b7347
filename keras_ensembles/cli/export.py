"""Write a SavedModel, a TFLite or an ONNX file, checked against `predict`."""

from pathlib import Path

from absl import flags

from keras_ensembles.aliases import Keywords
from keras_ensembles.cli import common_flags

_OPTIONS: list[tuple[type, str, object, str]] = [
    (float, "coverage", None, "The coverage of prediction sets and intervals. Default: 0.9."),
    (
        bool,
        "unfamiliarity",
        True,
        "Include the out-of-distribution score, which stores means of five or more training "
        "examples.",
    ),
    (bool, "label", None, "Include the label as text. Default: yes, but not for tflite."),
    (
        bool,
        "quantize",
        False,
        "For tflite and onnx: 8-bit weights, at about a quarter of the size.",
    ),
    (str, "inputs", None, "The inputs to check a quantized export on. Default: the run's data."),
]


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    common_flags.define(values, str, "format", "saved_model", "saved_model | tflite | onnx.")
    text = "The output path. Default: saved_model, ensemble.tflite or ensemble.onnx, in the run."
    common_flags.define(values, str, "output", None, text)
    for option in _OPTIONS:
        common_flags.define(values, *option)
    common_flags.define_rules(values)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.exports.formats import named_format

    output = Path(values.output or run_dir / named_format(values.format).DEFAULT_NAME).expanduser()
    options: Keywords = {name: values[name].value for _, name, *_ in _OPTIONS}
    options |= common_flags.given_rules(values)
    difference = load(run_dir).export(output, values.format, **options)
    print(f"Wrote {output}. Its scores are within {difference:.1e} of the ensemble's.")
