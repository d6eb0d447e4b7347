"""The score from which a share of a class or tag is caught, by the held-out answers."""

import logging
import math

import numpy as np
from scipy import stats

from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.targets.spellings import label_indices
from keras_ensembles.targets.target import Target

_log = logging.getLogger(__name__)

_RISK = 0.05


def recall_threshold(target: Target, name: str, recall: float) -> tuple[int, float]:
    """The target's calibration has every held-out probability, and which ones were true."""
    if not 0 < recall < 1:
        raise InputError(
            f"--min_recall is written as ill:0.95, with a share below 1. Received: {recall}."
        )
    if (place := int(label_indices(target.names, [name])[0])) < 0:
        raise unknown_name("class or tag", name, target.names)
    fitted = target.calibration
    if fitted is None or not len(fitted.probabilities):
        raise InputError("--min_recall needs held-out answers that this run lacks. Train it again.")
    scores, truths = fitted.probabilities[:, place], fitted.positives[:, place]
    count = int(fitted.effective_share * truths.sum())
    # With this many misses or fewer among them, the recall is reached but for the risk.
    misses = int(stats.binom.ppf(_RISK, count, 1 - recall)) - 1 if count else -1
    if misses < 0:
        need = math.ceil(math.log(_RISK) / math.log(recall) / fitted.effective_share)
        _log.warning(
            f"{truths.sum():,} held-out examples of {name!r} cannot support a recall of "
            f"{recall:g}, which needs {need:,}. So every input is flagged. Ask for less, or label "
            "more."
        )
        return place, 0.0
    threshold = np.sort(scores[truths])[int(misses * truths.sum() / count)]
    flagged = scores >= threshold
    _log.info(
        f"To catch {recall:.0%} of {name!r}, about {flagged.mean():.0%} of inputs like the "
        f"training data are flagged. Expect a precision of {truths[flagged].mean():.0%} among them."
    )
    return place, float(threshold)
