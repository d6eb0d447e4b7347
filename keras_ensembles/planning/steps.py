"""Reads a data set, and decides all that needs no features. This is what `--dry_run` does."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pandas as pd

from keras_ensembles.config.plan import ASKED, NO_TIME_COLUMN, Decision, Plan, value_of
from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.config.settings import ProgressCallback, Settings, no_progress
from keras_ensembles.data.dataset import Dataset, Split
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.grouping import find_groups
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.overview import overview
from keras_ensembles.data.schema import SOUND
from keras_ensembles.data.sources import Source
from keras_ensembles.data.splitting import Splitter, make_folds
from keras_ensembles.data.tables.duplicate_rows import content_order
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.encoders.recordings import sounds
from keras_ensembles.encoders.text import encoder as text
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.planning.draft import Draft
from keras_ensembles.planning.leakage import find_leakage, recoded_labels
from keras_ensembles.planning.recipes import resolve
from keras_ensembles.planning.tasks import member_decisions
from keras_ensembles.planning.time_column import forward_folds, requested_time_column
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.targets.kinds import fit_target
from keras_ensembles.targets.orders import find_order
from keras_ensembles.targets.training_labels import as_trained_on

_log = get_logger(__name__)

_MANY_IMAGES = 1000
_IMAGES_PER_PART = 100
_MIN_ROWS_FOR_DRIFT = 40


def make_draft(
    source: Source,
    asked: Settings,
    progress: ProgressCallback = no_progress,
    earlier: RunConfig | None = None,
    inherited: Plan | None = None,
) -> Draft:
    """Reads `source` and plans its run. An `earlier` run that is resumed keeps its decisions.

    An update keeps the `inherited` decisions, but none of the statistics that its parent fitted.
    """
    stored = earlier.plan if earlier else inherited or Plan()
    decided = {name: x for name, x in stored.settings.items() if getattr(asked, name) is None}
    settings = dataclasses.replace(asked, **decided)
    draft = _read(
        open_for_training(source, settings, value_of(stored.image_size)),
        settings,
        earlier,
        progress,
    )
    steps: tuple[Callable[[Draft], Draft], ...] = (
        _without_unusable_inputs,
        functools.partial(_with_image_encoder, size=value_of(stored.image_size)),
        _with_folds,
        _with_time_column,
        _with_leakage,
        _with_order,
        _with_inputs_and_members,
    )
    for step in steps:
        draft = step(draft)
    plan = dataclasses.replace(draft.plan.resuming(stored), overview=describe(draft))
    return dataclasses.replace(draft, plan=plan)


def open_for_training(source: Source, settings: Settings, size: int | None = None) -> Dataset:
    """Opens `source`, with any image files at `size`, or else at the size that the recipe takes."""
    choose_image_size = functools.partial(resolve.resolve_image_size, settings)
    if settings.backbone or settings.recipe == "pretrained":
        choose_image_size(1)  # This shows mistakes in flags and weights before any image is read.
    return open_dataset(source, settings, choose_image_size=lambda x: size or choose_image_size(x))


def describe(draft: Draft) -> dict[str, str]:
    """Returns what was read, as lines of text by their headings."""
    dataset = draft.dataset
    return draft.target.overview(dataset.train.labels) | overview(dataset, draft.duplicates)


def _read(
    dataset: Dataset, asked: Settings, earlier: RunConfig | None, progress: ProgressCallback
) -> Draft:
    """Chooses the recipe, fits the target, and reads the training examples."""
    settings = resolve.resolve_settings(asked, dataset)
    recipe, target = (
        resolve.ensemble_recipe(settings, dataset.schema),
        fit_target(dataset, settings),
    )
    target = target.resuming(earlier.target) if earlier else target
    dataset = as_trained_on(dataset, target, settings)
    if (size := len(dataset.train.labels)) > recipe.max_examples:
        raise InputError(
            f"--recipe={settings.recipe} takes up to {recipe.max_examples:,} examples, and "
            f"{dataset.name} has {size:,}. Draw fewer with --samples_per_class, or pass "
            "--recipe=tuned."
        )
    dataset = dataset.without_inputs(recipe.unsupported_inputs(dataset.schema, settings))
    inferred = "It is inferred from the labels, and --target changes it."
    plan = Plan(
        target=Decision(target.kind, ASKED if asked.target else inferred),
        recipe=Decision(settings.recipe, resolve.recipe_reason(asked, dataset.image_size)),
    )
    rows = _read_split(dataset.train, progress)
    return Draft(settings, plan, recipe, dataset, target, rows, earlier, progress)


def _without_unusable_inputs(draft: Draft) -> Draft:
    recoded = recoded_labels(draft.optional_inputs, draft.rows, draft.dataset)
    return draft.without_inputs(dict.fromkeys(recoded, "it is the label under another name"))


def _with_image_encoder(draft: Draft, size: int | None) -> Draft:
    dataset, settings = draft.dataset, draft.settings
    decisions = draft.recipe.decisions(dataset, draft.target, settings).decisions
    if (images := draft.recipe.image_encoder(draft.rows, dataset, settings)) and size:
        images = dataclasses.replace(images, shape=(size, size, 3))
        decisions["image_size"] = Decision(size, "The run has it.")
    shape = images.shape if images else None
    schema = dataclasses.replace(dataset.schema.without_file_settings(), shape=shape)
    return dataclasses.replace(
        draft.with_decisions(**decisions),
        dataset=dataclasses.replace(dataset, schema=schema),
        preprocessor=Preprocessor((images,) if images else ()),
    )


def _with_folds(draft: Draft) -> Draft:
    """Finds the groups, leaves out the test examples that leak, and assigns shuffled folds."""
    dataset, settings = draft.dataset, draft.settings
    if dataset.image_size and len(draft.rows) >= _MANY_IMAGES and not dataset.published:
        draft.progress(0.0, "looking for near-duplicates")
    frames = [draft.rows, *(_read_split(split, draft.progress) for split in dataset.splits[1:])]
    strata = np.hstack([draft.target.strata(split.labels) for split in dataset.splits])
    canonical_frames = list(map(draft.preprocessor.canonical_inputs, frames))
    groups, test_rows, duplicates = find_groups(dataset, canonical_frames, strata)
    test = dataset.test[test_rows] if dataset.test and len(test_rows) else None

    count = resolve.resolve_folds(settings, bool(test))
    order = None
    if draft.recipe.folds_ignore_row_order:
        hashes = {name: content_hashes(draft.rows[name]) for name in dataset.schema.files}
        order = content_order(draft.rows.assign(**hashes), draft.strata)
    usual = "They weight the members and calibrate the run." if count else "The paper has none."
    return dataclasses.replace(
        draft.with_decisions(folds=Decision(count, usual if settings.folds is None else ASKED)),
        dataset=dataclasses.replace(dataset, test=test),
        folds=make_folds(Splitter(count, settings.seed), draft.strata, groups, order),
        duplicates=tuple(duplicates),
    )


def _with_time_column(draft: Draft) -> Draft:
    """Goes forward in time if that is asked for. With any date, the choice is left open."""
    settings, shuffled = draft.settings, draft.folds
    if name := requested_time_column(draft.rows, settings):
        splitter = Splitter(shuffled.count, settings.seed)
        folds = (
            forward_folds(splitter, draft.rows[name], shuffled.groups) if shuffled.count else None
        )
        if not folds or folds.count < 2:
            raise InputError(
                f"--time_column needs at least two folds, and three different times in {name!r}, "
                "each with examples or groups of its own."
            )
        return dataclasses.replace(draft, folds=folds).with_decisions(
            time_column=Decision(name, ASKED)
        )
    has_dates = len(draft.rows.select_dtypes("datetime").columns) > 0
    if not (has_dates and shuffled.count and draft.recipe.detects_drift) or draft.dataset.published:
        return draft
    if settings.time_column or len(draft.rows) < _MIN_ROWS_FOR_DRIFT:
        reason = ASKED if settings.time_column else "The rows are too few to show a drift."
        return draft.with_decisions(time_column=Decision(NO_TIME_COLUMN, reason))
    reason = "The folds will go forward in time if later rows differ from earlier ones."
    return draft.with_decisions(time_column=Decision(None, reason))


def _with_leakage(draft: Draft) -> Draft:
    if draft.dataset.published:
        return draft
    leakage = find_leakage(draft.dataset, draft.rows, draft.target, draft.folds.groups)
    for finding in leakage:
        _log.warning(finding)
    return dataclasses.replace(draft, leakage=tuple(leakage))


def _with_order(draft: Draft) -> Draft:
    """Orders classes that are the words of a scale. Numbers wait for cross-validation."""
    names, earlier = draft.target.names, draft.earlier
    may_have_order = draft.recipe.uses_order and draft.target.loss == "cross_entropy"
    if not (may_have_order and (order := find_order(names))) or draft.dataset.published:
        return draft
    if earlier and not earlier.plan.order:  # The run is from before classes had an order.
        return draft
    decision = Decision[tuple[str, ...]](
        None, "The classes are ordered, unless they turn out to be codes."
    )
    if order.is_certain:
        decision = Decision(tuple(names[x] for x in np.argsort(order.ranks)), "They are a scale.")
    return draft.with_decisions(order=decision)


def _with_inputs_and_members(draft: Draft) -> Draft:
    schema, settings = draft.dataset.schema, draft.settings
    inputs = Decision(schema.names(), "They are all that is left of what was read.")
    if draft.optional_inputs:
        inputs = Decision(None, "Each input beside the first image must gain in cross-validation.")
    encoder = None
    if inputs_for_encoder(schema, "text"):
        reason = ASKED if settings.text_encoder else "It is the default, for English."
        encoder = Decision(settings.text_encoder or text.DEFAULT_ENCODER, reason)
    if schema.names(SOUND):
        reason = ASKED if settings.sound_encoder else "It is the default."
        source = settings.sound_encoder or sounds.DEFAULT_ENCODER
        draft = draft.with_decisions(sound_encoder=Decision(source, reason))
    # The networks depend on no feature, so the number of inputs stands in for a table's shape.
    summary = DataSummary(
        draft.dataset.name,
        draft.target.output_size,
        len(draft.rows),
        schema.shape or (len(schema.columns),),
        draft.folds.count,
        target=draft.target.kind,
    )
    members = member_decisions(settings, summary).decisions
    return draft.with_decisions(inputs=inputs, text_encoder=encoder, **members)


def _read_split(split: Split, progress: ProgressCallback) -> pd.DataFrame:
    """Reads a split. Many files take long enough to be read in parts, with progress."""
    count = len(split.labels)
    if split.file_info is None or count < _MANY_IMAGES:
        return split.read_all()
    parts = []
    for rows in np.array_split(np.arange(count), count // _IMAGES_PER_PART):
        progress(rows[0] / count, f"reading {rows[0]}/{count} files")
        parts.append(split.read(rows))
    return pd.concat(parts)
