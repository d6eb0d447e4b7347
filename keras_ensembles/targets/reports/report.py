"""The base class of the targets' reports."""

import abc
from collections.abc import Mapping, Sequence
from typing import ClassVar

from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.outputs import Plot, ReportData


class TargetReport(abc.ABC):
    """Presents the content of `metrics.json`, for the terminal and for the report."""

    # These say in a plain line what each row of `summary` and each column of `details` means.
    explanations: ClassVar[Mapping[str, str]] = {}
    column_explanations: ClassVar[Mapping[str, str]] = {}
    mistakes_note: ClassVar[str] = (
        "The model disagrees with your label for these examples, so either the label is wrong or "
        "the example is hard. The strongest disagreement comes first."
    )

    def format_metric(self, value: float) -> str:
        """Formats a value of the main metric."""
        return f"{value:.1%}"

    def main_metric(self, metrics: Metrics) -> str | None:
        """Returns the key of a metric that says more here than the target's usual one."""
        return None

    @abc.abstractmethod
    def headline(self, metrics: Metrics) -> str:
        """Says in plain words how good the model is, against a baseline that ignores the input."""

    @abc.abstractmethod
    def summary(self, metrics: Metrics) -> dict[str, str]:
        """Formats the main metrics as text, by heading."""

    def details(self, metrics: Metrics) -> list[dict[str, str]]:
        """Returns a row of formatted metrics for each class or tag, with the worst first."""
        return []

    def group_columns(self, metrics: Metrics) -> dict[str, str]:
        """Formats what `evaluate --by` shows of one group, beside its main metric."""
        return {}

    @abc.abstractmethod
    def plots(self, names: Sequence[str], data: ReportData) -> list[Plot]:
        """Returns those plots of the report for which `data` has the arrays."""
