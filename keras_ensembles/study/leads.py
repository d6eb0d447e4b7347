"""Compares two methods by their differences in accuracy over many data sets."""

import numpy as np
import pandas as pd
from scipy import stats

from keras_ensembles.study import outputs


def rounded_leads(leads: np.ndarray) -> np.ndarray:
    """Rounds accuracy differences so that equal means count as ties.

    Stored accuracies are rounded, so equal means can differ by 1e-4. The first rounding keeps the
    order of a summation from deciding the second.
    """
    return leads.round(8).round(3)


def sign_counts(leads: pd.Series) -> dict[str, str]:
    """Returns the counts of wins, ties and losses, and the p-value of Wilcoxon's test."""
    rounded = rounded_leads(leads.to_numpy(float))
    can_test = np.count_nonzero(rounded) > 1
    return {
        "Wins, ties, losses": f"{sum(rounded > 0)}, {sum(rounded == 0)}, {sum(rounded < 0)}",
        "Wilcoxon p": f"{stats.wilcoxon(rounded).pvalue:.2g}" if can_test else outputs.NOTHING,
    }
