"""The paired test behind every choice among candidates, and every sentence that compares."""

import math
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
import scipy

Verdict = Literal["better", "worse", "level"]

_SIGNIFICANCE = 0.05


class PairedDifference(NamedTuple):
    """How much one candidate gains over another on the same examples, as in a paired t-test.

    Attributes:
        mean: The mean gain.
        standard_error: Its standard error, for which the examples of a group count as one cluster.
        clusters: The number of independent clusters.
    """

    mean: float
    standard_error: float
    clusters: int

    @classmethod
    def of(
        cls, gains: np.ndarray, groups: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Self:
        """Summarises each example's gain."""
        shares = np.full(len(gains), 1 / len(gains)) if weights is None else weights / weights.sum()
        mean = float(shares @ gains)
        cluster_of = np.arange(len(gains)) if groups is None else pd.factorize(groups)[0]
        sums = np.bincount(cluster_of, shares * (gains - mean))
        count = len(sums)
        return cls(mean, math.sqrt(sums @ sums * count / max(count - 1, 1)), count)

    @classmethod
    def from_jackknife(cls, gain: float, replicates: np.ndarray) -> Self:
        """Summarises a gain that is no mean, from its values when each cluster is left out."""
        return cls(gain, math.sqrt((len(replicates) - 1) * np.var(replicates)), len(replicates))

    def exceeds(self, margin: float = 0.0, tests: int = 1) -> bool:
        """Returns whether the gain is above `margin`, by a one-sided test at the 5% level.

        A negative margin makes it a test of non-inferiority. Bonferroni's correction allows for
        the number of `tests` of which this is one.
        """
        return self.mean - self._half_width(_SIGNIFICANCE / tests) > margin

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        half_width = self._half_width(_SIGNIFICANCE / 2)
        return self.mean - half_width, self.mean + half_width

    @property
    def verdict(self) -> Verdict:
        """It is `level` unless the interval excludes zero."""
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "level"

    def _half_width(self, tail: float) -> float:
        if self.clusters < 2:
            return math.inf
        return float(scipy.special.stdtrit(self.clusters - 1, 1 - tail) * self.standard_error)
