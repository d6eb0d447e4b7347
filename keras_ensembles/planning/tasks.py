"""Turns settings and prepared data into a task for each member."""

import dataclasses
from collections.abc import Iterable

from keras_ensembles.config.plan import ASKED, Decision, Plan
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.members.member import Member, MemberJob
from keras_ensembles.members.networks.architectures import describe
from keras_ensembles.members.networks.memory import step_bytes
from keras_ensembles.members.networks.network_member import NetworkMember
from keras_ensembles.planning.recipes import resolve
from keras_ensembles.planning.training_data import TrainingData


def plan_members(settings: Settings, data: TrainingData) -> list[Task]:
    """Returns the tasks of the networks, followed by those of the probes.

    Network i is the same however many there are, and holds out fold i. A probe is cheap enough to
    be fitted once for each held-out fold, and once more on all examples for the saved ensemble.
    With folds that go forward in time, a network is treated like a probe, since one that has not
    seen the latest period would be of little use.
    """
    summary, folds = data.summary, range(data.folds.count)
    settings = resolve.resolve_ensemble(settings, summary)
    precision = resolve.resolve_precision(settings, summary)
    test = (data.test,) if data.test else ()
    # For each held-out fold, this has the training examples and those to predict.
    splits: dict[int | None, tuple[Examples, tuple[Examples, ...]]] = {None: (data.train, test)}
    for number in folds:
        held_out = data.folds.held_out(number)
        splits[number] = data.train[data.folds.training(number)], (data.train[held_out], *test)

    def task(kind: str, member: Member, recipe: Recipe, index: int, fold: int | None) -> Task:
        train, held_out_sets = splits[fold]
        is_saved = fold is None or (kind == NETWORKS and not data.folds.is_forward)
        class_weighting = recipe.class_weighting and train.labels.ndim == 1
        job = MemberJob(
            member,
            summary.classes,
            train.select(member.blocks),
            dataclasses.replace(recipe, loss=data.target.loss, class_weighting=class_weighting),
            precision,
            settings.seed,
            index,
        )
        needed = held_out_sets if is_saved else held_out_sets[:1]
        to_predict = tuple(examples.select(member.blocks) for examples in needed)
        return Task(job, to_predict, kind, fold, is_saved)

    networks: list[tuple[Member, Recipe]] = []
    if data.pretrained_network:
        networks.append((data.pretrained_network, resolve.resolve_recipe(settings, None, summary)))
    for model in settings.models:
        recipe = resolve.resolve_recipe(settings, model, summary)
        shape = recipe.input_shape(summary.shape)
        architecture = model if isinstance(model, str) else describe(model, shape, summary.classes)
        networks.append((NetworkMember(data.network_blocks, architecture), recipe))

    tasks = []
    for index in range(settings.members or 0):
        fold = index % len(folds) if folds else None
        network = networks[index % len(networks)]
        if data.folds.is_forward:
            tasks.append(task(NETWORKS, *network, index, None))
        tasks.append(task(NETWORKS, *network, index, fold))
    for kind, (probe, recipe) in resolve.resolve_probes(settings, summary).items():
        for index, fold in enumerate([*folds, None]):
            tasks.append(task(kind, probe, recipe, index, fold))
    return tasks


def member_decisions(settings: Settings, data: DataSummary) -> Plan:
    """Returns the decisions about the members. The probes stay open until `data` has blocks."""
    plan, usual = Plan(), "The recipe chooses it for data of this size."
    if resolve.ensemble_recipe(settings, data).probe_recipe:
        reason = "They are linear and kernel models, which depend on the features."
        probes = Decision[tuple[str, ...]](None, reason)
        if data.blocks:
            names = tuple(resolve.resolve_probes(settings, data))
            probes = Decision(names, "Cross-validation weights them.")
        plan = Plan(probes=None if probes.value == () else probes)
    if not resolve.has_networks(settings):
        return plan
    resolved = resolve.resolve_ensemble(settings, data)
    models = tuple(x if isinstance(x, str) else "your own" for x in resolved.models)
    epochs = resolve.resolve_recipe(resolved, next(iter(resolved.models), None), data).epochs
    values = {
        "model": models or ("the first backbone",),
        "members": resolved.members,
        "epochs": epochs,
    }
    trial = Decision[object](None, f"A trial will choose it, to finish in {settings.time_limit}.")
    return plan.with_decisions(
        **{
            name: Decision(value, ASKED)
            if getattr(settings, name)
            else trial
            if settings.time_limit
            else Decision(value, usual)
            for name, value in values.items()
        }
    )


def largest_step(tasks: Iterable[Task]) -> int:
    """Returns the memory in bytes that the largest network's training step needs."""
    jobs = (task.job for task in tasks if task.kind == NETWORKS)
    sizes = (step_bytes(x.network, x.recipe.schedule(len(x.examples)).batch_size) for x in jobs)
    return max(sizes, default=0)
