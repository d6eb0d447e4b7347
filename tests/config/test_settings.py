import dataclasses

import pytest

from keras_ensembles import InputError
from keras_ensembles.config.recipe import AUGMENTATIONS, DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.planning.recipes.resolve import resolve_ensemble, resolve_recipe


def cifar(per_class, name="cifar10"):
    return DataSummary(name, 10, 10 * per_class, (32, 32, 3))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": "resnet-9-16"}, "nearest valid depths are 8 and 14"),
        ({"model": "resnett-8-16"}, "Did you mean 'resnet'"),
        ({"model": "resnet"}, "family-depth-width"),
        ({"loss": "cosin"}, "Did you mean 'cosine'"),
        ({"member": 3}, "Did you mean 'members'"),
        ({"members": 0}, "from 1 to 1000"),
        ({"members": 2.5}, "whole number"),
        ({"learning_rate": float("nan")}, "a number"),
        ({"folds": 1}, "at least 2"),
        ({"time_limit": "5"}, "needs a unit"),
        ({"time_limit": "5m", "epochs": 3}, "not both"),
    ],
)
def test_invalid_settings_name_their_remedy(keywords, message):
    with pytest.raises(InputError, match=message):
        Settings.from_keywords(keywords)


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("5 min", 300), ("1.5H", 5400)])
def test_time_limits(text, seconds):
    assert Settings(time_limit=text).seconds == seconds


@pytest.mark.parametrize(("per_class", "epochs"), [(10, 400), (50, 300), (100, 300), (250, 250)])
def test_paper_recipe_follows_appendix_b(per_class, epochs):
    recipe = resolve_recipe(Settings(recipe="paper"), "resnet-8-16", cifar(per_class))
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate) == (epochs, 32, 0.1)
    assert (recipe.weight_decay, recipe.augmentation) == (1e-4, AUGMENTATIONS["standard"])


@pytest.mark.parametrize(
    ("model", "name", "rate"),
    [
        ("resnet-110-16", "cifar10", 0.01),
        ("resnet-110-16", "cifar100", 0.1),
        ("resnet-20-16", "cifar10", 0.1),
        ("vgg-5-32", "cifar10", 0.001),
    ],
)
def test_paper_initial_learning_rates(model, name, rate):
    assert resolve_recipe(Settings(recipe="paper"), model, cifar(10, name)).learning_rate == rate


def test_overrides_replace_only_their_own_value():
    plain = resolve_recipe(Settings(), "compact-7-32", cifar(10))
    changed = resolve_recipe(Settings(weight_decay=0, epochs=3000), "compact-7-32", cifar(10))
    assert changed == dataclasses.replace(plain, weight_decay=0.0, epochs=3000)


def test_without_flips_no_mirror_image_is_scored():
    recipe = resolve_recipe(Settings(flip=False), "compact-7-32", cifar(10))
    assert not recipe.augmentation.flip and not recipe.mirrored_view


@pytest.mark.parametrize("folds", [0, 5])
@pytest.mark.parametrize("per_class", [10, 50, 250, 1000])
def test_tuned_recipe_ignores_the_name_and_keeps_its_budget(per_class, folds):
    data = dataclasses.replace(cifar(per_class), folds=folds)
    settings = resolve_ensemble(Settings(), data)
    recipe = resolve_recipe(settings, settings.models[0], data)
    renamed = dataclasses.replace(data, name="svhn")
    assert recipe == resolve_recipe(settings, settings.models[0], renamed)
    seen = data.examples * 4 // 5 if folds else data.examples
    assert settings.members * recipe.schedule(seen).steps < 17_000


def test_a_tiny_set_still_fills_a_batch():
    assert Recipe(7).schedule(5).examples_seen == 35
