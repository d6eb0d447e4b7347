"""Compares methods by their accuracies on many sets, in points."""

import numpy as np
import pandas as pd
from scipy import stats

from keras_ensembles.study import outputs


def rounded_leads(leads: np.ndarray) -> np.ndarray:
    """Stored accuracies are rounded, so equal means can differ by 1e-4, and they must still tie.

    The first rounding keeps the order of a sum from deciding the second.
    """
    return leads.round(8).round(3)


def sign_counts(leads: pd.Series) -> dict[str, str]:
    found = rounded_leads(leads.to_numpy(float))
    enough = np.count_nonzero(found) > 1
    return {
        "Wins, ties, losses": f"{sum(found > 0)}, {sum(found == 0)}, {sum(found < 0)}",
        "Wilcoxon p": f"{stats.wilcoxon(found).pvalue:.2g}" if enough else outputs.NOTHING,
    }
