"""`update`: trains a new run from an old one's plan and data, and compares the two."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.opening import open_extended
from keras_ensembles.data.sources import Source
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.engine.function import Function
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.evaluation.held_out import Scored, on_training_data
from keras_ensembles.evaluation.update_verdict import removed_examples, update_verdict
from keras_ensembles.fitting.configs import data_config
from keras_ensembles.fitting.runs import fit_run
from keras_ensembles.planning.steps import make_draft
from keras_ensembles.planning.updates import inherited_plan, update_settings, update_sources
from keras_ensembles.report.page import write_report
from keras_ensembles.selection.steps import complete
from keras_ensembles.storage import folder, layout
from keras_ensembles.storage.run import Run

_log = get_logger(__name__)

# A user may delete a few bad examples. If more are gone, a source was moved or overwritten.
_FEW_EXAMPLES, _SMALL_SHARE = 3, 0.05


def update(
    old: Run,
    source: Source | None,
    output: Path,
    overwrite: bool,
    settings: Mapping[str, object],
    progress: ProgressCallback,
) -> Run:
    """Writes the updated run to `output`. Its metrics have the verdict under `update`."""
    started_at = time.monotonic()
    asked, sources = update_settings(old.config, settings), update_sources(old.config, source)
    _check_output(old, output, overwrite)
    reading = dataclasses.replace(asked, target=old.config.target.kind)
    dataset = open_extended(sources, reading, old.config.schema)
    before = on_training_data(old, dataset)
    _check_nothing_is_lost(old, before)

    draft = make_draft(dataset, asked, progress, inherited=inherited_plan(old.config.plan))
    _log.info(draft.plan.overview_text())
    data = complete(dataclasses.replace(draft, compiled=_backbone_functions(old)))
    del draft  # Its images can take gigabytes.
    config = dataclasses.replace(
        data_config(sources, asked, data), rules=old.config.rules, parent=old.config.version
    )
    with files.locked(output):
        predictor = fit_run(data, config, output, overwrite, progress, started_at)
        new = Run.open(output, predictor)
        new.metrics["update"] = update_verdict(old, new, before, dataset)
        files.write_json(output / layout.METRICS, new.metrics)
    write_report(output)
    return new


def _backbone_functions(run: Run) -> dict[str, Function]:
    encoders = (x for x in run.predictor.preprocessor.encoders if isinstance(x, BackboneEncoder))
    return {x.identity: x.function for encoder in encoders for x in encoder.backbones}


def _check_output(old: Run, output: Path, overwrite: bool) -> None:
    if output.resolve().is_relative_to(old.directory.resolve()):
        raise InputError(
            "`update` never changes the old run. Choose an --output outside its folder."
        )
    layout.check_free(output)
    if not overwrite and (earlier := folder.earlier_config(output)):
        is_unfinished = not (output / layout.METRICS).exists()
        if not (is_unfinished and earlier.parent == old.config.version):
            raise InputError(
                f"{output} holds a run already. Choose another --output, or pass --overwrite."
            )


def _check_nothing_is_lost(old: Run, before: Scored) -> None:
    count, removed = len(old.predictor.reference.hashes), removed_examples(old, before)
    if removed > max(_FEW_EXAMPLES, _SMALL_SHARE * count):
        raise InputError(
            f"{removed:,} of the run's {count:,} examples are no longer where it read them, or "
            "were passed in memory. Pass them too, as in --dataset=OLD,NEW. To go on without "
            "them, use `train`."
        )
