"""The metrics of a regression run, in words and plots."""

from collections.abc import Mapping, Sequence
from typing import Any

from keras_ensembles.targets.outputs import Plot
from keras_ensembles.targets.reports import plots
from keras_ensembles.targets.reports.report import TargetReport


class RegressionReport(TargetReport):
    def format_metric(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"

    def headline(self, metrics: Mapping[str, Any]) -> str:
        low, high = metrics["rmse_interval"]
        baseline = metrics["mean_rmse"]
        comparison = "clearly better" if high < baseline else "not clearly better"
        text = (
            f"A prediction for a new example will typically be off by about "
            f"{self.format_metric(metrics['rmse'])} (between {self.format_metric(low)} and "
            f"{self.format_metric(high)}). That is the RMSE. Always guessing the mean is off by "
            f"{self.format_metric(baseline)}, so it is {comparison} than that."
        )
        if (coverage := metrics["interval_coverage"]) is not None:
            text += f" Its 90% intervals held the true value {coverage:.0%} of the time."
        return text

    def summary(self, metrics: Mapping[str, Any]) -> dict[str, str]:
        low, high = map(self.format_metric, metrics["rmse_interval"])
        rows = {
            "RMSE": f"{self.format_metric(metrics['rmse'])}  (95% interval {low} to {high})",
            "Absolute error": self.format_metric(metrics["mae"]),
        }
        if metrics["r2"] is not None:
            rows["R²"] = f"{metrics['r2']:.3f}"
        if (covered := metrics["interval_coverage"]) is not None:
            width = self.format_metric(metrics["mean_interval_width"])
            rows["90% intervals"] = f"cover {covered:.1%} with a width of {width}"
        return rows

    def plots(self, names: Sequence[str]) -> list[Plot]:
        return [plots.PREDICTED_AGAINST_TRUE, plots.RESIDUALS]
