"""Score a trained ensemble on its test split, or on other labelled data."""

import json
import os
from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "The data to score: its test split, or all if it has none. Default: the run's own."
    common_flags.define(values, str, "dataset", None, text)
    text = "The HTML page to write. Default: evaluation.html, in the run folder."
    common_flags.define(values, str, "output", None, text)
    common_flags.define(values, bool, "json", False, "Print every metric as JSON.")
    text = "A column of the table, to get the metrics for each of its values. It need be no input."
    common_flags.define(values, str, "by", None, text)
    common_flags.define_rules(values)
    common_flags.define_settings(values, common_flags.DATASET_SETTINGS)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    settings = common_flags.given_settings(values, common_flags.DATASET_SETTINGS)
    settings |= common_flags.given_rules(values)

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.report.summary import details, summary

    output = Path(values.output or run_dir / "evaluation.html").expanduser()
    # A run in a read-only folder is still scored, without writing the page.
    page = output if values.output or os.access(run_dir, os.W_OK) else None
    with console.reserve_stdout(values.json):
        metrics = load(run_dir).evaluate(values.dataset, output=page, by=values.by, **settings)
    if values.json:
        print(json.dumps(metrics, indent=2))
        return
    print(summary(metrics), details(metrics), sep="\n")
    if page and "differences" in metrics:
        print(f"\nThe mistakes are shown in {output}.")
