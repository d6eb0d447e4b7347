"""Train a new run on an old run's data and more, and say whether it is better."""

import json

from absl import flags

from keras_ensembles.aliases import JsonObject
from keras_ensembles.cli import common_flags, console
from keras_ensembles.cli.verdicts import verdict_text


def define(values: flags.FlagValues) -> None:
    common_flags.define(values, str, "run_dir", None, "The old run. It is not changed.")
    text = "New examples or corrected labels, as A or A,B. Default: the run's data, as it is now."
    common_flags.define(values, str, "dataset", None, text)
    common_flags.define(values, str, "output", None, "The folder of the new run.")
    text = "Replace a run in --output once the new one is complete."
    common_flags.define(values, bool, "overwrite", False, text)
    common_flags.define(values, bool, "json", False, "Print the verdict and its figures as JSON.")
    common_flags.define_settings(values, (*common_flags.DATASET_SETTINGS, "workers"))


def run(values: flags.FlagValues) -> None:
    run_dir, output = (common_flags.required_path(values, x) for x in ("run_dir", "output"))
    options = common_flags.given_settings(values) | {"overwrite": values.overwrite}

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.storage.layout import REPORT

    with console.reserve_stdout(values.json), console.progress() as progress:
        callback = None if values.json else progress
        updated = load(run_dir).update(values.dataset, output, progress=callback, **options)
    result = updated.metrics["update"]
    if values.json:
        print(json.dumps(result, indent=2))
        return
    size, time = result["megabytes"], result["milliseconds"]
    print(
        _data_changes(result),
        verdict_text(result, str(run_dir), str(output)),
        f"The model goes from {size['before']:,.1f} to {size['after']:,.1f} MB, and from "
        f"{time['before']:,.0f} to {time['after']:,.0f} ms for one example.",
        f"Saved version {result['version']} to {output}. Report: {output / REPORT}",
        sep="\n",
    )


def _data_changes(result: JsonObject) -> str:
    counts = {
        "New examples": result["added_examples"],
        "New classes": ", ".join(result["new_classes"]),
        "Corrected labels": result["corrected_labels"],
        "Removed examples": result["removed_examples"],
    }
    return " ".join(f"{k}: {x}." for k, x in counts.items() if x) or "The data has not changed."
