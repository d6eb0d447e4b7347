"""The metrics of a regression run, in words and plots."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.metrics import against_guessing
from keras_ensembles.targets.outputs import Plot, ReportData
from keras_ensembles.targets.reports import plots
from keras_ensembles.targets.reports.report import TargetReport


class RegressionReport(TargetReport):
    explanations: ClassVar[Mapping[str, str]] = {
        "RMSE": "The typical size of an error, in the label's unit. Large errors count extra.",
        "Absolute error": "The average distance between a prediction and the true value.",
        "R²": "The share of the labels' variation that it explains. 1 is perfect, and 0 is no "
        "better than the mean.",
        "90% intervals": "With each prediction comes a range, which should hold the true value "
        "nine times in ten. The narrower the ranges, the better.",
    }

    def format_metric(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"

    def headline(self, metrics: Metrics) -> str:
        low, high = metrics["rmse_interval"]
        baseline = metrics["mean_rmse"]
        text = (
            f"A prediction for a new example will typically be off by about "
            f"{self.format_metric(metrics['rmse'])} (between {self.format_metric(low)} and "
            f"{self.format_metric(high)}). That is the RMSE. Always guessing the mean is off by "
            f"{self.format_metric(baseline)}{against_guessing(metrics)}"
        )
        if (coverage := metrics["interval_coverage"]) is not None:
            text += f" Its 90% intervals held the true value {coverage:.0%} of the time."
        return text

    def summary(self, metrics: Metrics) -> dict[str, str]:
        low, high = map(self.format_metric, metrics["rmse_interval"])
        rows = {
            "RMSE": f"{self.format_metric(metrics['rmse'])}  (95% interval {low} to {high})",
            "Absolute error": self.format_metric(metrics["mae"]),
        }
        if metrics["r2"] is not None:
            rows["R²"] = f"{metrics['r2']:.3f}"
        if (covered := metrics["interval_coverage"]) is not None:
            width = self.format_metric(metrics["mean_interval_width"] or 0)
            rows["90% intervals"] = f"{covered:.1%} hold the true value  ({width} wide on average)"
        return rows

    def plots(self, names: Sequence[str], data: ReportData) -> list[Plot]:
        return [plots.PREDICTED_AGAINST_TRUE, plots.RESIDUALS]
