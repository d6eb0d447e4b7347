"""Builds the config of a run, from its prepared data and from its members' tasks."""

import dataclasses
import hashlib
from collections.abc import Sequence

from keras_ensembles.config.plan import Decision, TimeLimitChoice
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.sources import Source, recorded_source
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.planning.recipes.resolve import resolve_ensemble
from keras_ensembles.planning.tasks import member_decisions
from keras_ensembles.planning.training_data import TrainingData
from keras_ensembles.storage.run_config import RunConfig


def data_config(source: Source | None, asked: Settings, data: TrainingData) -> RunConfig:
    """Returns all of a run's config that does not depend on its members."""
    settings = data.settings
    identity = {
        "recipe": data.plan.settings["recipe"],
        "model": [],
        "seed": settings.seed,
        "folds": data.folds.count,
        "examples": len(data.train),
        "optional_inputs": data.recipe.optional_inputs(data.source.schema) or None,
        "input_shape": data.train.shape,
        "data": data.train.fingerprint,
        "time_limit": settings.seconds,
        "fold_assignment": data.folds.fingerprint,
        "groups": settings.group_column or settings.group_pattern,
        "backbones": data.preprocessor.pretrained_models,
        "reads_names": any(block.class_names for block in data.preprocessor.blocks) or None,
    }
    dataset = None if source is None else recorded_source(source)
    encoders = data.preprocessor.get_config()
    return RunConfig(dataset, asked, data.plan, data.source.schema, data.target, encoders, identity)


def with_members(
    config: RunConfig,
    data: TrainingData,
    settings: Settings,
    tasks: Sequence[Task],
    choice: TimeLimitChoice | None,
) -> RunConfig:
    """Completes a config. `settings` has any `choice` that was made for a time limit."""
    job, networks = tasks[0].job, saved_networks(tasks)
    # A user's own architecture is named by a hash, which is known only once it has a member.
    model_names = [
        model
        if isinstance(model, str)
        else f"custom-{_short_hash(str(networks[index].job.member))}"
        for index, model in enumerate(resolve_ensemble(settings, data.summary).models)
        if isinstance(model, str) or index < len(networks)
    ]
    if data.pretrained_network:
        model_names = [f"fine-tuned {data.preprocessor.blocks[0].source}"]
    planned = member_decisions(settings, data.summary)
    decisions = {"probes": planned.probes} | planned.decisions
    if planned.model:
        decisions["model"] = Decision(tuple(model_names), planned.model.reason)
    for name, decision in planned.decisions.items():
        if name in (choice or {}) and getattr(data.settings, name) is None:
            reason = f"A trial chose it, to finish in {data.settings.time_limit}."
            decisions[name] = Decision(decision.value, reason)
    identity = {
        **config.identity,
        "model": model_names,
        "precision": job.precision,
        **dataclasses.asdict(job.recipe),
        "solved": list(dict.fromkeys(t.kind for t in tasks if t.kind != NETWORKS)) or None,
    }
    return dataclasses.replace(
        config,
        plan=config.plan.with_decisions(**decisions),
        identity=identity,
        members=members_hash(tasks),
        time_limit_choice=choice,
    )


def saved_networks(tasks: Sequence[Task]) -> list[Task]:
    return [task for task in tasks if task.kind == NETWORKS and task.is_saved]


def members_hash(tasks: Sequence[Task]) -> str:
    return _short_hash(" ".join(task.job.key for task in tasks))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]
