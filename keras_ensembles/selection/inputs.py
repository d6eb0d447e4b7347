"""Decides which of the inputs beside an image are worth keeping.

A run needs every input that it keeps whenever it predicts, and an uninformative input costs
accuracy. So an input stays only for a clear gain.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from keras_ensembles.config.plan import Decision, value_of
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.formatting import listed
from keras_ensembles.members.probes.least_squares import gram_matrix
from keras_ensembles.planning.draft import Draft
from keras_ensembles.selection.comparison import SAMPLE_SIZE, Comparison, sampled_rows

_log = logging.getLogger(__name__)

# Up to this many optional inputs are judged one by one. More are judged together.
_MAX_SEPARATE_INPUTS = 10

_Candidate = tuple[str, ...]  # These inputs are kept or dropped together.


def choose_inputs(draft: Draft) -> Draft:
    """Leaves out the optional inputs that add nothing to the others."""
    if not (optional := draft.optional_inputs):
        return draft
    stored = value_of(draft.plan.inputs)
    useless = (
        _useless(draft, optional) if stored is None else [x for x in optional if x not in stored]
    )
    dataset = draft.dataset.without_inputs(dict.fromkeys(useless, "no gain in cross-validation"))
    names = dataset.schema.names()
    reason = f"Cross-validation shows no gain from: {listed(useless)}."
    reason = reason if useless else "Cross-validation shows a gain from each."
    _log.info("Inputs used: %s. %s", listed(names), reason)
    selected = draft.preprocessor.select(names)
    features = selected.encode_reusing(draft.rows, draft.preprocessor, draft.features)
    draft = dataclasses.replace(draft, dataset=dataset, preprocessor=selected, features=features)
    return draft.with_decisions(inputs=Decision(names, reason))


def _useless(draft: Draft, optional: Sequence[str]) -> list[str]:
    sample = sampled_rows(draft.strata, SAMPLE_SIZE, draft.settings.seed)
    preprocessor, rows = draft.preprocessor, draft.rows.iloc[sample]
    features = take_rows(draft.features, sample)

    def gram_matrix_of(names: Collection[str]) -> np.ndarray:
        subset = preprocessor.select(names)
        blocks = subset.embedding_blocks(subset.encode_reusing(rows, preprocessor, features))
        return _mean_gram_matrix(
            blocks[x] for s in subset.subspaces if s.is_semantic for x in s.blocks
        )

    separate = len(optional) <= _MAX_SEPARATE_INPUTS
    candidates = [(name,) for name in optional] if separate else [tuple(optional)]
    required = gram_matrix_of([name for name in preprocessor.inputs if name not in optional])
    grams = {names: gram_matrix_of(names) for names in candidates}
    comparison = Comparison(draft.labels[sample], draft.target, draft.settings.seed)

    @functools.cache
    def losses(kept: frozenset[_Candidate]) -> np.ndarray:
        return comparison.of_kernels(_kernels(required, [grams[x] for x in grams if x in kept]))

    kept = _select(candidates, losses, comparison)
    return [name for names in candidates if names not in kept for name in names]


def _select(
    candidates: Sequence[_Candidate],
    losses: Callable[[frozenset[_Candidate]], np.ndarray],
    comparison: Comparison,
) -> frozenset[_Candidate]:
    """Starts from all candidates or from those that help alone, and then drops any spare."""
    kept, baseline = frozenset(candidates), losses(frozenset())
    if not comparison.gains(losses(kept), baseline):
        alone = {x: losses(frozenset([x])) for x in candidates}
        kept = frozenset(x for x in alone if comparison.gains(alone[x], baseline, len(alone)))
    for candidate in (x for x in candidates if x in kept):
        if len(kept) > 1 and not comparison.gains(losses(kept), losses(kept - {candidate})):
            kept -= {candidate}
    return kept


def _kernels(required: np.ndarray, added: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Returns an additive kernel, and one whose product lets the inputs interact."""
    if not added:
        return [required]
    linear = np.mean(added, axis=0)
    norms = np.diag(linear)
    gaussian = np.exp(linear - (norms[:, None] + norms) / 2)
    return [required + linear, required * (1 + gaussian) + gaussian]


def _mean_gram_matrix(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Returns the mean of the blocks' Gram matrices, each centred and scaled to unit variance."""
    grams = [gram_matrix(block - block.mean(axis=0)) for block in blocks]
    return np.asarray(np.mean([x * len(x) / max(np.trace(x), 1e-12) for x in grams], axis=0))
