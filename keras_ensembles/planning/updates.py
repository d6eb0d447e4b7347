"""Gives the settings, the decisions and the data with which an update of a run starts."""

import dataclasses
from collections.abc import Mapping

from keras_ensembles.config.plan import ASKED, NO_REASON, NO_TIME_COLUMN, Plan, value_of
from keras_ensembles.config.recipe import DISTILLED, RECIPES
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.data.sources import Source, is_available, recorded_source, source_list
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.storage.run_config import RunConfig

# An update may be given these. A run folder cannot hold a `model` or a `backbone` from Python.
_OVERRIDES = (
    *READING_SETTINGS,
    *("data_dir", "label_column", "label_columns", "skip_unreadable"),
    *("model", "backbone", "workers", "ray_address"),
)
_USE_TRAIN = "Use `train`, with all the data as --dataset=OLD,NEW."


def update_settings(old: RunConfig, given: Mapping[str, object]) -> Settings:
    """Returns what the old run was asked for, or raises an InputError if it cannot be updated."""
    for name in given.keys() - set(_OVERRIDES):
        raise unknown_name("setting of an update:", name, _OVERRIDES)
    if old.recipe == DISTILLED:
        raise InputError("This run is distilled. Update its teacher, and `distill` again.")
    if old.recipe not in RECIPES:
        raise InputError(f"The recipe of this run no longer exists. {_USE_TRAIN}")
    if old.settings.samples_per_class or old.dataset == "digits":
        raise InputError(
            "This run was trained on a random sample of its data, which would leave out new "
            f"examples. {_USE_TRAIN}"
        )
    kept = {**vars(old.settings), "unlabelled": old.schema.unlabelled}
    model = old.plan.model
    was_asked = model and model.reason in (ASKED, NO_REASON)
    if model and model.value and was_asked and not old.settings.fine_tune and "model" not in given:
        if any(name.startswith("custom-") for name in model.value):
            raise InputError("This run has a model of your own. Pass it to `update` as `model`.")
        kept["model"] = model.value
    return Settings.from_keywords(kept | dict(given))


def inherited_plan(old: Plan) -> Plan:
    """Keeps the decisions about inputs and encoders. Those about the members are made anew."""
    plan = dataclasses.replace(old, order=None, model=None, members=None, epochs=None, probes=None)
    if value_of(old.time_column) == NO_TIME_COLUMN:  # The new rows may be the first to drift.
        return plan.with_decisions(time_column=None)
    return plan


def update_sources(old: RunConfig, new: Source | None) -> list[Source]:
    """Returns those of the old run's sources that are still there, and then the new ones."""
    added = [] if new is None else source_list(new)
    earlier = [x for x in source_list(old.dataset) if is_available(x)] if old.dataset else []
    sources = [*earlier, *(x for x in added if recorded_source(x) not in earlier)]
    if not sources:
        raise InputError("The run's data is not where it was. Pass all the data as --dataset.")
    return sources
