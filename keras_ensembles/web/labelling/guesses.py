"""Guesses the labels of a batch, from the labels so far and from the class names."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_ensembles.web.labelling.label_file import Label
from keras_ensembles.web.labelling.online_probe import OnlineProbe

# Before any label, the names count as right this often, with the weight of this many labels.
_PRIOR_ACCURACY, _PRIOR_LABELS = 0.7, 4
# A class's own confusions outweigh the names' overall accuracy after this many labels of it.
_PRIOR_LABELS_PER_CLASS = 60
# This turns the probe's scores, which are on the scale of one-hot labels, into logits.
_LOGIT_SCALE = 8


def guess_labels(
    rows: Sequence[int],
    probes: Sequence[OnlineProbe | None],
    by_name: Mapping[int, str],
    labels: Mapping[int, Label],
    classes: Sequence[str],
) -> dict[int, Label]:
    """Returns a guess for each row that the probes or the names say anything about.

    The two are combined by Bayes' rule. The probes give the prior, and a zero-shot prediction is
    evidence that is as strong as the labelled rows show it to be.

    Args:
        rows: The rows to guess.
        probes: The probe on all labels, and then any on other embeddings, of fewer rows. Each
            counts for as many labels as it has seen, and is None if those are too few.
        by_name: The zero-shot predictions of these rows and of some labelled ones, if any.
        labels: The labels so far.
        classes: All class names, with those that have no label yet.
    """
    if not (probe := probes[0]) or not rows:
        return {row: (by_name[row],) for row in rows if row in by_name}
    usable = [
        x for x in probes if x and x.classes == probe.classes and x.embeddings.keys() >= set(rows)
    ]
    scores = np.average(
        [x.predict(np.array([x.embeddings[row] for row in rows])) for x in usable],
        axis=0,
        weights=[len(x.rows) for x in usable],
    )
    guesses = dict(zip(rows, probe.labels(scores), strict=True))
    if not by_name:
        return guesses

    index = {name: position for position, name in enumerate(classes)}
    pairs = [(index[labels[row][0]], index[name]) for row, name in by_name.items() if row in labels]
    likelihoods = _confusion_rates(pairs, len(classes))
    odds = np.exp(_LOGIT_SCALE * (scores - scores.max(axis=1, keepdims=True)))
    # A class without a label is as likely as the average class.
    priors = np.ones((len(scores), len(classes)))
    priors[:, [index[name] for name in probe.classes]] = odds / odds.mean(axis=1, keepdims=True)
    for row, prior in zip(rows, priors, strict=True):
        if row in by_name:
            posterior = prior * likelihoods[:, index[by_name[row]]]
            guesses[row] = (classes[int(posterior.argmax())],)
    return guesses


def _confusion_rates(pairs: Sequence[tuple[int, int]], classes: int) -> np.ndarray:
    """Estimates `[label, prediction]` probabilities from pairs of those class indices."""
    right = sum(label == prediction for label, prediction in pairs)
    accuracy = (right + _PRIOR_ACCURACY * _PRIOR_LABELS) / (len(pairs) + _PRIOR_LABELS)
    accuracy = max(accuracy, 1 / classes)
    rates = np.where(np.eye(classes, dtype=bool), accuracy, (1 - accuracy) / (classes - 1))
    counts = _PRIOR_LABELS_PER_CLASS * rates
    for pair in pairs:
        counts[pair] += 1
    return np.asarray(counts / counts.sum(axis=1, keepdims=True))
