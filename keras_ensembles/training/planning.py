"""Turns settings and prepared data into one task per member."""

from keras_ensembles.config import machine
from keras_ensembles.config.resolve import resolve_ensemble, resolve_recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.prepared import Prepared
from keras_ensembles.models.architectures import describe
from keras_ensembles.training.jobs import MemberJob
from keras_ensembles.training.scheduler import Task


def plan_members(settings: Settings, data: Prepared) -> list[Task]:
    """Member i is the same whatever the number of members. It scores its fold, then the test."""
    settings = resolve_ensemble(settings, data.summary)
    classes = len(data.class_names)
    # Only convolutions run in bfloat16, so a table's members are the same on every processor.
    precision = (
        "float32" if data.summary.is_table else machine.resolve_precision(settings.precision)
    )
    kinds = []
    for model in settings.models:
        recipe = resolve_recipe(settings, model, data.summary)
        shape = recipe.input_shape(data.train.shape)
        kinds.append((model if isinstance(model, str) else describe(model, shape, classes), recipe))
    test = (data.test,) if data.test else ()
    parts = [
        (data.train[~data.held_out(fold)], (data.train[data.held_out(fold)], *test))
        for fold in range(data.folds)
    ] or [(data.train, test)]
    tasks = []
    for index in range(settings.members or 0):
        architecture, recipe = kinds[index % len(kinds)]
        examples, scored = parts[index % len(parts)]
        mean = data.preprocessing.mean
        job = MemberJob(
            architecture, classes, examples, mean, recipe, precision, settings.seed, index
        )
        tasks.append(Task(job, scored))
    return tasks
