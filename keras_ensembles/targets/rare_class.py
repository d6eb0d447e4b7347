"""The metrics of a rare outcome, for which accuracy says little and the ranking says much."""

from collections.abc import Sequence

import numpy as np
import scipy

from keras_ensembles.paired_test import PairedDifference
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import rate_metrics

_MAX_RARE_SHARE = 0.2
_MIN_RARE_EXAMPLES = 10
_CHECKED_SHARE = 0.2


def rare_class(labels: np.ndarray, classes: int) -> int | None:
    """Returns the rarer of two classes, if it has under a fifth of the examples."""
    counts = np.bincount(labels, minlength=classes)
    is_rare = classes == 2 and _MIN_RARE_EXAMPLES <= counts.min() < _MAX_RARE_SHARE * len(labels)
    return int(counts.argmin()) if is_rare else None


def rare_class_metrics(
    scores: np.ndarray, labels: np.ndarray, names: Sequence[str], groups: np.ndarray | None
) -> Metrics:
    """Returns how well the rare class is ranked, or nothing if there is none."""
    if (rare := rare_class(labels, len(names))) is None:
        return {}
    positives, risks = labels == rare, scores[:, rare]
    lead = auc_lead(risks, positives, groups)
    is_checked = scipy.stats.rankdata(-risks) <= _CHECKED_SHARE * len(risks)
    return {
        "rare": {
            "label": names[rare],
            "share": float(positives.mean()),
            "predicted_share": float(np.mean(risks > 0.5)),
            **rate_metrics("top_fifth_recall", is_checked, positives, groups),
        },
        "roc_auc_interval": np.clip(np.add(0.5, lead.interval), 0, 1).tolist(),
        "against_guessing": lead.verdict,
    }


def auc_lead(
    risks: np.ndarray, positives: np.ndarray, groups: np.ndarray | None
) -> PairedDifference:
    """Returns how far the ROC AUC lies above a half, with DeLong's standard error."""
    return PairedDifference.of(auc_terms(risks, positives) - 0.5, groups)


def auc_terms(risks: np.ndarray, positives: np.ndarray) -> np.ndarray:
    """Returns a term for each example, whose mean is the ROC AUC and has its variance."""
    shares, ranks = np.empty(len(risks)), scipy.stats.rankdata(risks)
    for mask in (positives, ~positives):  # This is the share of the other class that lies below.
        shares[mask] = (ranks[mask] - scipy.stats.rankdata(risks[mask])) / np.sum(~mask)
    auc, rate = shares[positives].mean(), positives.mean()
    return np.asarray(
        auc + np.where(positives, (shares - auc) / rate, (1 - shares - auc) / (1 - rate))
    )
