"""Turns settings and prepared data into one task per member."""

from keras_ensembles.config.settings import Settings
from keras_ensembles.models.architectures import describe
from keras_ensembles.recipes.resolve import resolve_ensemble, resolve_precision, resolve_recipe
from keras_ensembles.training.jobs import MemberJob
from keras_ensembles.training.prepared import Prepared
from keras_ensembles.training.scheduler import Task


def plan_members(settings: Settings, data: Prepared) -> list[Task]:
    """Member i is the same whatever the number of members. It scores its fold, then the test."""
    settings = resolve_ensemble(settings, data.summary)
    classes = len(data.source.class_names)
    precision = resolve_precision(settings, data.summary)
    kinds = []
    for model in settings.models:
        recipe = resolve_recipe(settings, model, data.summary)
        shape = recipe.input_shape(data.train.shape)
        kinds.append((model if isinstance(model, str) else describe(model, shape, classes), recipe))
    test = (data.test,) if data.test else ()
    parts = [
        (data.train[~data.folds.held_out(fold)], (data.train[data.folds.held_out(fold)], *test))
        for fold in range(data.folds.count)
    ] or [(data.train, test)]
    tasks = []
    for index in range(settings.members or 0):
        architecture, recipe = kinds[index % len(kinds)]
        examples, unseen = parts[index % len(parts)]
        mean = data.encoder.mean
        job = MemberJob(
            architecture, classes, examples, mean, recipe, precision, settings.seed, index
        )
        tasks.append(Task(job, unseen))
    return tasks
