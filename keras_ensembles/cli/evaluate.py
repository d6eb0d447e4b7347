"""Score a trained ensemble on its test split, or on other labelled data."""

import json

from absl import flags

from keras_ensembles.cli import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "Scored on its test split, or whole if it has none. Default: the run's own."
    common_flags.define(values, str, "dataset", None, text)
    common_flags.define(values, bool, "json", False, "Print every metric as JSON.")
    common_flags.define_settings(values, common_flags.READING)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    reading = common_flags.given_settings(values)

    from keras_ensembles.inspection.summary import summary
    from keras_ensembles.runs.ensemble import load

    metrics = load(run_dir).evaluate(values.dataset, **reading)
    print(json.dumps(metrics, indent=2) if values.json else summary(metrics))
