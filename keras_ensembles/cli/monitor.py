"""Turn a server's log into a page, look for drift, and choose the inputs to label."""

import json
from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    common_flags.define(values, str, "log", None, "The file that `serve --log` wrote.")
    text = "Labels that came later: a table with id and label, or the labelled inputs themselves."
    common_flags.define(values, str, "labels", None, text)
    text = "The HTML page to write. Default: the log's name, ending in .html."
    common_flags.define(values, str, "output", None, text)
    common_flags.define(values, int, "count", 40, "The number of inputs to choose for labelling.")
    common_flags.define(values, bool, "json", False, "Print every figure as JSON.")


def run(values: flags.FlagValues) -> None:
    run_dir, log = (common_flags.required_path(values, x) for x in ("run_dir", "log"))
    output = Path(values.output or log.parent / f"{log.stem}.html").expanduser()

    from keras_ensembles.api.ensemble import load

    with console.reserve_stdout(values.json):
        result = load(run_dir).monitor(log, labels=values.labels, output=output, count=values.count)
    if values.json:
        print(json.dumps(result, indent=2))
        return
    print(
        f"{result['predictions']:,} predictions of version {result['version']}. "
        f"{result['unfamiliar_share']:.0%} of the inputs are unfamiliar."
    )
    calm = "No drift was found." if result["is_tested"] else "They are too few to test for drift."
    print(*result["findings"] or [calm], sep="\n")
    if "labelled" in result:
        figure = (
            f"accuracy is {result['accuracy']:.1%}"
            if "accuracy" in result
            else f"mean absolute error is {result['mae']:,.4g}"
        )
        print(f"On the {result['labelled']:,} that have a label, the {figure}.")
    if result["to_label_file"]:
        print(f"The {len(result['to_label'])} inputs to label are in {result['to_label_file']}.")
    print(f"Wrote {output}.")
