"""The types that hold an ensemble's predictions."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from keras_ensembles.engine.libraries import Tensor

DEFAULT_COVERAGE = 0.9
OUT_OF_FOLD = "out_of_fold_output_"  # The report's data has those outputs with this prefix.
# These are the ensemble's outputs by name, as an export has them. They are tensors or arrays.
Outputs: TypeAlias = dict[str, Tensor]
# These are columns of the table that `predict` returns. Each has a value for every example.
Columns: TypeAlias = dict[str, np.ndarray | list[str] | list[list[str]]]
# These are the arrays that the report's plots are drawn from.
ReportData = Mapping[str, np.ndarray]
# A plot consists of a heading, a caption and a function that draws it.
Plot = tuple[str, str, Callable[..., None]]


class MemberOutputs(NamedTuple):
    """The members' predictions for a batch, as arrays or as tensors.

    Attributes:
        member_scores: The scores, as `[example, member, output]`.
        weights: The members' weights, as `[example, member]`.
        embedding: The embedding of each example, if it is known.
        horizons: In a run with a time column, how far each example lies past the last one that
            its members were trained on, in standardised time.
        periods: For out-of-fold predictions in such a run, each example's fold.
    """

    member_scores: Tensor
    weights: Tensor
    embedding: Tensor = None
    horizons: Tensor = None
    periods: Tensor = None

    @classmethod
    def of(cls, scores: np.ndarray) -> "MemberOutputs":
        """Wraps `[example, output]` scores as the outputs of a single member."""
        return cls(scores[:, None], np.ones((len(scores), 1)))

    @property
    def scores(self) -> np.ndarray:
        """The weighted average of the members' scores."""
        return np.asarray(np.einsum("nmk,nm->nk", self.member_scores, self.weights))

    def take(self, rows: np.ndarray) -> "MemberOutputs":
        """Returns the outputs for the selected examples."""
        return MemberOutputs(*(None if part is None else part[rows] for part in self))


class EnsembleGrowth(NamedTuple):
    """Out-of-fold scores of single networks and of their averages, to extrapolate calibration.

    Attributes:
        single: The scores of single networks.
        single_labels: The labels of those.
        averaged: The scores averaged over the few networks that held each example out.
        averaged_labels: The labels of those.
        extrapolation: The step from those few networks to all, as a multiple of the step from
            one network to those few.
        network_weight: The networks' total weight in the ensemble.
    """

    single: np.ndarray
    single_labels: np.ndarray
    averaged: np.ndarray
    averaged_labels: np.ndarray
    extrapolation: float
    network_weight: float


def concatenate_outputs(parts: Sequence[Outputs]) -> Outputs:
    """Joins the outputs of several batches."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
