"""Decomposes a member from the store, and writes the result for a run."""

from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.recipe import Views
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.sources import Source
from keras_ensembles.decomposition.subnetworks import apply, decompose, error_statistics, logits_of
from keras_ensembles.engine.libraries import keras_defaults
from keras_ensembles.errors import InputError
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.fitting.configs import data_config
from keras_ensembles.fitting.fitted_ensemble import healthy_members
from keras_ensembles.fitting.members import train_members
from keras_ensembles.fitting.runs import plan_run
from keras_ensembles.members.batches.views import member_views
from keras_ensembles.members.member import MemberJob
from keras_ensembles.ownership import never
from keras_ensembles.planning.recipes.resolve import has_networks
from keras_ensembles.selection.steps import complete
from keras_ensembles.storage import folder, layout


def decompose_member(job: MemberJob, store: MemberStore, count: int) -> list[keras.Model]:
    """Splits a stored network into `count` sub-networks that each fit its training data."""
    member = job.model(store.member(job))
    inputs = as_member_inputs(job, job.examples.inputs)
    return decompose(member, inputs, job.examples.labels, count, job.seed)


def as_member_inputs(job: MemberJob, encoded: np.ndarray) -> np.ndarray:
    """Returns encoded examples as the member's network takes them: centred, and cropped."""
    inputs = keras.Input(encoded.shape[1:])
    (view,) = member_views(inputs, job.network.input_shape, job.mean, Views())
    return apply(keras.Model(inputs, keras.layers.Identity()(view)), encoded)


@keras_defaults()
def decompose_run(
    source: Source, settings: Settings, run_dir: Path, count: int, progress: ProgressCallback
) -> JsonObject:
    """Trains the run's first member if it is missing, and writes `decomposition/` beside it."""
    layout.check_free(run_dir)
    earlier = folder.earlier_config(run_dir)
    asked, draft = plan_run(source, settings, run_dir, earlier, progress)
    if not has_networks(draft.settings):
        raise InputError("This run has no network to split. Use another --run_dir.")
    data = complete(draft)
    if data.train.labels.ndim > 1:
        raise InputError(f"`decompose` is for classes, and the target is {data.target.kind}.")
    with files.locked(run_dir):
        tasks, _ = train_members(data, run_dir, data_config(source, asked, data), earlier, progress)
        store = MemberStore(run_dir)
        task = next(task for task in healthy_members(tasks, store) if task.held_out)
        job, held_out = task.job, task.held_out[-1]
        subnetworks = decompose_member(job, store, count)
        logits = logits_of(subnetworks, as_member_inputs(job, held_out.inputs))
        result = {"examples": len(held_out), **error_statistics(logits, held_out.labels)}

        layout.clear_decomposition(run_dir)
        output = run_dir / layout.DECOMPOSITION
        paths = [output / f"subnetwork_{number}.keras" for number in range(count)]
        for path in (*paths, plot := output / "decomposition.png"):
            files.check_replaceable(path, never)
        # The record comes first, since it is what marks the other files as the package's own.
        files.write_json(output / "decomposition.json", result)
        used_inputs = [name for block in job.member.blocks for name in block.inputs]
        for path, subnetwork in zip(paths, subnetworks, strict=True):
            inputs, blocks = data.preprocessor.select(used_inputs).layers()
            parts = [blocks[block.name] for block in job.member.blocks]
            joined = parts[0] if len(parts) == 1 else keras.layers.Concatenate()(parts)
            (view,) = member_views(joined, job.network.input_shape, job.mean, Views())
            with files.staged(path, never) as temporary:
                keras.Model(inputs, subnetwork(view)).save(temporary)
        with files.staged(plot, never) as temporary:
            _plot(result).savefig(temporary, dpi=150)
    return result


def _plot(result: JsonObject) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    numbers = range(len(result["subnetwork_accuracies"]))
    left.plot(numbers, result["subnetwork_accuracies"], "o", label="Sub-networks")
    left.axhline(result["network_accuracy"], color="black", label="Whole network")
    left.set(xlabel="Sub-network", ylabel="Held-out accuracy", xticks=numbers)
    left.yaxis.set_major_formatter(PercentFormatter(1))
    left.legend()
    correlations = np.array(result["error_correlations"], float)
    image = right.imshow(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    right.set(xlabel="Sub-network", ylabel="Sub-network", xticks=numbers, yticks=numbers)
    figure.colorbar(image, label="Correlation of errors")
    return figure
