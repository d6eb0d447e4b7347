"""Brings a run folder's store up to the members that the settings ask for."""

import dataclasses
import functools
import hashlib
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from keras_ensembles import files
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.opening import Source, source_path
from keras_ensembles.ensemble.planning import largest_step, plan_members
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.ensemble.recipes.resolve import (
    resolve_ensemble,
    resolve_workers,
    symmetry_note,
)
from keras_ensembles.ensemble.time_limit import fit_to_time
from keras_ensembles.errors import TrainingError
from keras_ensembles.execution.pools import open_workers
from keras_ensembles.execution.scheduler import NETWORKS, ProgressTracker, Task, Update, run_tasks
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.storage import folder

_log = logging.getLogger(__name__)

_NOT_RECORDED = ("model", "workers", "ray_address")


def train_members(
    source: Source,
    data: TrainingData,
    settings: Settings,
    run_dir: Path,
    progress: ProgressCallback | None,
    started_at: float = 0.0,
    disposable: bool = False,
) -> tuple[list[Task], dict[str, Any]]:
    """Returns every member's task, and the config. The caller holds the folder's lock.

    A time limit counts from `started_at`, on the monotonic clock. What a `disposable` folder
    holds is resumed where it fits, and never in the way.
    """
    earlier = None if disposable else folder.earlier_config(run_dir)
    limit = settings.seconds
    choice = (earlier or {}).get("time_limit_choice") if limit else None
    chosen, tasks = settings, plan_members(settings, data)
    most, step_bytes = sum(task.shipped for task in tasks), functools.partial(largest_step, tasks)
    with open_workers(resolve_workers(settings, data.summary), most, step_bytes) as workers:
        if limit and earlier is None:
            choice = fit_to_time(settings, data, workers, started_at + limit)
            flags = " ".join(
                f"--{key}={','.join(np.array(x, str).flat)}" for key, x in choice.items()
            )
            _log.info("For %s: --recipe=%s %s.", settings.time_limit, settings.recipe, flags)
        if choice:
            left = {key: x for key, x in choice.items() if getattr(settings, key) is None}
            chosen = dataclasses.replace(settings, time_limit=None, **left)
            tasks = plan_members(chosen, data)
        config = _config(source, data, settings, chosen, tasks, choice)
        if earlier is not None:
            folder.check_same_run(run_dir, earlier, config)
        else:
            files.write_json(run_dir / folder.CONFIG, config)

        store = MemberStore(run_dir)
        if disposable:
            store.keep_only(task.job for task in tasks)
        missing = [task for task in tasks if not task.is_done(store)]
        _log.info(_announcement(data, config, tasks, missing))
        if note := symmetry_note(chosen, tasks[0].job.recipe):
            _log.info(note)
        if (folds := data.folds.count) and settings.recipe == "paper":
            _log.info(
                "Each member skips one of %d folds, unlike the paper's. With a test split, "
                "--folds=0 trains every member on all examples.", folds,
            )  # fmt: skip
        tally, failures = (
            ProgressTracker(len(missing), progress, sum(map(_work, missing)), _work),
            [],
        )

        def on_update(update: Update) -> None:
            tally(update)
            if update.error:
                failures.append(f"Member {update.task.job.index} failed: {update.error}.")

        run_tasks(iter(missing), store, workers, on_update)
    if failures:
        raise TrainingError(f"{failures[0][:500]} Finished members are kept for the next try.")
    return tasks, config


def _work(task: Task) -> float:
    """Roughly, for the time left: a member in closed form is far quicker than a network."""
    return 1.0 if task.kind == NETWORKS else 0.05


def _config(
    source: Source,
    data: TrainingData,
    settings: Settings,
    chosen: Settings,
    tasks: list[Task],
    choice: Any,
) -> dict[str, Any]:
    job = tasks[0].job
    path = source_path(source)
    models = resolve_ensemble(chosen, data.summary).models
    # A user's own network goes by a digest. One that has no member yet is not known.
    names = [
        model if isinstance(model, str) else f"custom-{_digest(str(tasks[at].job.member))}"
        for at, model in enumerate(models)
        if isinstance(model, str) or at < sum(task.kind == NETWORKS for task in tasks)
    ]
    return data.get_config() | {
        "class_names": data.target.names,
        "dataset": os.path.abspath(path) if path else source if isinstance(source, str) else None,
        "settings": {k: v for k, v in vars(settings).items() if k not in _NOT_RECORDED},
        "identity": {
            "recipe": settings.recipe,
            "model": names,
            "seed": settings.seed,
            "precision": job.precision,
            "folds": data.folds.count,
            "examples": len(data.train),
            "input_shape": data.train.shape,
            "data": data.train.fingerprint,
            "time_limit": settings.seconds,
            **dataclasses.asdict(job.recipe),
            "fold_assignment": data.folds.fingerprint,
            "solved": list(dict.fromkeys(t.kind for t in tasks if t.kind != NETWORKS)) or None,
            "groups": settings.group_column or settings.group_pattern,
            "backbones": data.encoder.identity,
            "reads_names": bool(data.encoder.class_names) or None,
        },
        "members": _digest(" ".join(task.job.key for task in tasks)),
        "time_limit_choice": choice,
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _announcement(
    data: TrainingData, config: dict[str, Any], tasks: list[Task], missing: list[Task]
) -> str:
    identity = config["identity"]
    networks, solved = sum(task.kind == NETWORKS for task in tasks), identity["solved"] or ()
    members = [f"{networks} × {', '.join(identity['model'])}"] * bool(networks)
    members += [f"{len(solved)} members in closed form"] * bool(solved)
    training = f", {identity['epochs']} epochs, {identity['precision']}" * bool(networks)
    stored = sum(task.shipped and task not in missing for task in tasks)
    return (
        f"{' and '.join(members)} on {len(data.train)} examples: "
        f"{identity['recipe']} recipe{training}.{f' {stored} are already stored.' * bool(stored)}"
    )
