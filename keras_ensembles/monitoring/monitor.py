"""`monitor`: from a log of predictions to a page, and to the inputs that are worth labelling."""

import shlex
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.sources import Source
from keras_ensembles.errors import InputError
from keras_ensembles.monitoring import drift_tests, to_label
from keras_ensembles.monitoring.late_labels import logged_errors
from keras_ensembles.monitoring.page import SHOWN_PER_CLUSTER, render_page
from keras_ensembles.monitoring.summary import load_log, summarise
from keras_ensembles.ownership import is_page
from keras_ensembles.report.page import check_page_path
from keras_ensembles.storage.run import Run


def monitor(
    run: Run, log_path: Path, labels: Source | None, output: Path | None, count: int
) -> JsonObject:
    """Returns the summary. With an `output`, writes the page and any inputs to label beside it."""
    if count < 1:
        raise InputError(f"--count is 1 or more. Received: {count}.")
    if output:
        check_page_path(output)
    log = load_log(log_path, run.config.version)
    table = log.predictions
    errors = None if labels is None else logged_errors(run, table, labels)
    clusters = drift_tests.clusters(run.predictor, table)
    summary = summarise(run, log, clusters, errors)

    candidates = table[table["inputs"]] if table["inputs"].any() else table
    if errors is not None:
        candidates = candidates[~candidates["hash"].isin(table.loc[errors.index, "hash"])]
    chosen = to_label.most_useful(candidates, clusters, count)
    summary["to_label"] = chosen[["id", "input"]].to_dict("records")
    summary |= dict.fromkeys(("to_label_file", "label_command"))
    if output is None:
        return summary

    if inputs := to_label.logged_inputs(log_path, chosen["id"].tolist()):
        path = output.with_name(f"{output.stem}_to_label.csv")
        to_label.write_inputs(inputs, run.predictor.schema, path)
        summary["to_label_file"] = str(path)
        if run.predictor.target.has_probabilities:  # The labelling page gives classes or tags.
            flags = f"--run_dir={run.directory}", f"--inputs={path}"
            summary["label_command"] = shlex.join(["keras-ensembles", "label", *flags])
    shown = [key for x in summary["clusters"] for key in x["ids"][:SHOWN_PER_CLUSTER]]
    previews = to_label.logged_inputs(log_path, shown)
    page = render_page(run.directory.name, summary, table["time"], previews, run.predictor.schema)
    files.write_text(output, page, is_page)
    return summary
