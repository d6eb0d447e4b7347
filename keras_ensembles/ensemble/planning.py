"""Turns settings and prepared data into one task per member."""

import dataclasses
from collections.abc import Iterable

from keras_ensembles.config.recipe import Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.ensemble.preparing import TrainingData
from keras_ensembles.ensemble.recipes import resolve
from keras_ensembles.execution.scheduler import NETWORKS, Task
from keras_ensembles.members.member import Member, MemberJob
from keras_ensembles.members.networks.architectures import describe
from keras_ensembles.members.networks.memory import step_bytes
from keras_ensembles.members.networks.neural import NetworkMember


def plan_members(settings: Settings, data: TrainingData) -> list[Task]:
    """The networks, then the members in closed form.

    Network i is the same whatever their number, and skips fold i. A kind in closed form is cheap
    enough to be solved without each fold, to answer it, and once more on everything, to be shipped.
    """
    summary, folds = data.summary, range(data.folds.count)
    settings = resolve.resolve_ensemble(settings, summary)
    precision = resolve.resolve_precision(settings, summary)
    test = (data.test,) if data.test else ()
    parts = {
        fold: (
            data.train[~data.folds.held_out(fold)],
            (data.train[data.folds.held_out(fold)], *test),
        )
        for fold in folds
    } | {None: (data.train, test)}

    def task(kind: str, member: Member, recipe: Recipe, index: int, fold: int | None) -> Task:
        examples, unseen = parts[fold]
        shipped = kind == NETWORKS or fold is None
        job = MemberJob(
            member,
            summary.classes,
            examples,
            data.encoder.mean,
            dataclasses.replace(
                recipe,
                loss=data.target.loss,
                class_weighting=recipe.class_weighting and examples.labels.ndim == 1,
            ),
            precision,
            settings.seed,
            index,
        )
        return Task(job, unseen if shipped else unseen[:1], kind, fold, shipped)

    networks = []
    for model in settings.models:
        recipe = resolve.resolve_recipe(settings, model, summary)
        shape = recipe.input_shape(summary.shape)
        text = model if isinstance(model, str) else describe(model, shape, summary.classes)
        networks.append((NetworkMember(text), recipe))
    tasks = [
        task(
            NETWORKS, *networks[index % len(networks)], index, index % len(folds) if folds else None
        )
        for index in range(settings.members or 0)
    ]
    for kind, (solver, recipe) in resolve.resolve_solved(settings, summary).items():
        for index, fold in enumerate([*folds, None]):
            tasks.append(task(kind, solver, recipe, index, fold))
    return tasks


def largest_step(tasks: Iterable[Task]) -> int:
    """In bytes of memory."""
    jobs = (task.job for task in tasks if task.kind == NETWORKS)
    sizes = (step_bytes(x.network, x.recipe.schedule(len(x.examples)).batch_size) for x in jobs)
    return max(sizes, default=0)
