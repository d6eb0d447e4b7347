"""Decides whether classes that are named by numbers or letters are ordered."""

import dataclasses

import numpy as np

from keras_ensembles.config.plan import Decision, is_open, value_of
from keras_ensembles.data.examples import take_rows
from keras_ensembles.planning.draft import Draft
from keras_ensembles.selection.comparison import SAMPLE_SIZE, Comparison, sampled_rows
from keras_ensembles.targets.orders import find_order


def choose_order(draft: Draft) -> Draft:
    """Keeps a doubtful order unless a probe that ignores it gains, and gives it to the target."""
    target = draft.target
    if not (draft.plan.order and (order := find_order(target.names))):
        return draft
    if is_open(draft.plan.order):
        rows = sampled_rows(draft.strata, SAMPLE_SIZE, draft.settings.seed)
        comparison = Comparison(draft.labels[rows], target, draft.settings.seed)
        embedding = draft.preprocessor.embedding(take_rows(draft.features, rows))
        names = tuple(target.names[index] for index in np.argsort(order.ranks))
        decision = Decision(names, "Cross-validation does not speak against this order.")
        unordered, ordered = (comparison.of_order(embedding, x) for x in ((), order.ranks))
        if comparison.gains(unordered, ordered):
            decision = Decision((), "Cross-validation shows that the names are only codes.")
        draft = draft.with_decisions(order=decision)
    if not value_of(draft.plan.order):
        return draft
    return dataclasses.replace(draft, target=target.with_ranks(order.ranks))
