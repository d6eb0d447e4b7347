"""A number for each example, with an interval.

Members give a skewed one on two scales, and the held-out answers decide how the two are blended.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
import tensorflow as tf
from scipy import optimize, stats

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Split
from keras_ensembles.data.overview import format_number
from keras_ensembles.data.schema import Column
from keras_ensembles.data.tables.column_kinds import number_column
from keras_ensembles.data.tables.number_parsing import LARGEST, parse_number
from keras_ensembles.data.tables.rows import raise_first_error, read_column, row_noun
from keras_ensembles.errors import InputError
from keras_ensembles.targets import plots
from keras_ensembles.targets.intervals import ConformalIntervals
from keras_ensembles.targets.metrics import effective_sample_size
from keras_ensembles.targets.scales import TargetScales
from keras_ensembles.targets.target import EnsembleGrowth, MemberOutputs, Outputs, Plot, Target

_FEW_VALUES = 20
_EDGES = stats.norm.ppf([0.2, 0.4, 0.6, 0.8])  # Of the strata.
_EVENING = 0.01  # Of the members' weights, so that a few examples cannot silence one.


@dataclasses.dataclass(frozen=True, eq=False)
class Regression(Target):
    column: Any = None  # How its cells are read, as a `Column`'s fields.
    scales: Any = ()  # This and the next are the fields of its `TargetScales`.
    asinh: Any = None
    floor: float | None = None  # No answer lies below it.

    kind, metric, metric_plural, calibration_type, sign = (
        "number",
        "rmse",
        "rmses",
        ConformalIntervals,
        -1,
    )
    description, leakage_threshold, has_probabilities = "this number", 0.95, False

    @classmethod
    def matches(cls, dataset: Dataset) -> bool:
        """Many numbers that are no run of class numbers, or a few fractions that seldom repeat."""
        amounts, counts = (
            list(map(parse_number, dataset.label_texts)),
            np.bincount(dataset.train.labels),
        )
        values = np.array([np.fmin(*amount[:2]) for amount in amounts if amount])
        in_folders = dataset.side and not dataset.label_column and dataset.train.given is not None
        if dataset.published or in_folders or len(values) < max(0.8 * len(amounts), 5):
            return False
        fractions, rare = not all(map(float.is_integer, values)), np.mean(counts == 1) > 0.5
        if len(values) <= _FEW_VALUES:
            return bool(fractions and rare)
        counted = values.min() in (0, 1) and np.ptp(values) < 1.2 * len(values) and counts.min() > 2
        return bool(fractions or rare or (counts.max() > 3 * counts.min() and not counted))

    @classmethod
    def fit(cls, dataset: Dataset, settings: Settings) -> Self:
        cells, name = _cells(dataset, dataset.train), dataset.label_column or "target"
        marks = {column.decimal for column in dataset.schema.columns if column.decimal}
        column = number_column(cells.rename(name), dataset.schema, marks or {"point"})
        target = cls((name,), "squared", column=column._replace(sentinels=(), typical=())._asdict())
        values = target._values(dataset, dataset.train)
        if (marked := np.isin(values, column.sentinels) & (np.abs(values) >= 999)).any():
            raise InputError(
                f"The label {values[marked][0]:g} on {dataset.train.place(marked.argmax())} lies "
                "far from the others. If it means unknown, pass "
                f"--unlabelled={cells[marked].iloc[0]}."
            )
        if not values.std():
            raise InputError(f"Every label of {dataset.name} is {values[0]:g}. They must differ.")
        least, fitted = float(values.min()), TargetScales.fit(values)
        floor = least / 100 if least >= 0 else None
        return dataclasses.replace(target, scales=fitted.moments, asinh=fitted.asinh, floor=floor)

    @property
    def _scales(self) -> TargetScales:
        return TargetScales(self.scales, self.asinh)

    @property
    def output_size(self) -> int:
        return len(self.scales)

    def read(self, dataset: Dataset, split: Split) -> np.ndarray:
        return self._scales.labels(self._values(dataset, split))

    def _values(self, dataset: Dataset, split: Split) -> np.ndarray:
        cells = _cells(dataset, split)
        values, errors = read_column(cells, Column(**self.column), dataset.schema)
        blank = [f"{cell!r} is no number. Correct or empty it" for cell in cells[np.isnan(values)]]
        errors[np.isnan(values)] = np.where(
            errors[np.isnan(values)] == "", blank, errors[np.isnan(values)]
        )
        raise_first_error(pd.Series(errors, cells.index), row_noun(cells))
        return values

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return np.digitize(labels[:, -1], _EDGES)

    def overview(self, labels: np.ndarray) -> dict[str, str]:
        low, middle, high = (
            format_number(x, 6) for x in np.quantile(self._scales.values(labels), [0, 0.5, 1])
        )
        skewed = ", and skewed" * bool(self.asinh)
        return {"Target": f"a number from {low} to {high}, typically {middle}{skewed}"}

    def score(self, scores: np.ndarray, labels: np.ndarray) -> float:
        return float(
            np.sqrt(np.mean((self._scales.values(scores) - self._scales.values(labels)) ** 2))
        )

    def member_weights(self, each: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The least squared error, among weights of 0 or more that sum to 1."""
        errors = (each - labels[:, None]).swapaxes(1, 2).reshape(-1, each.shape[1])
        errors = errors / max(np.linalg.norm(errors, axis=0).min(), 1e-9)
        count = errors.shape[1]
        rows = np.vstack([errors, np.sqrt(_EVENING) * np.eye(count), np.ones(count)])
        weights = optimize.nnls(rows, np.append(np.zeros(len(rows) - 1), 1))[0]
        return np.asarray(weights / weights.sum())

    def calibrated(
        self,
        member_outputs: MemberOutputs,
        labels: np.ndarray,
        groups: np.ndarray,
        growth: EnsembleGrowth | None = None,
    ) -> Self:
        plain, blend, bias_correction = member_outputs.scores[:, 0], 0.0, 0.0
        if self.asinh:
            # The mean lies above the way back from a logarithm, by about half the variance.
            bias_correction = float(
                np.var(labels[:, 1] - member_outputs.scores[:, 1]) * self.scales[1][1] / 2
            )
            apart = (
                np.asarray(self._scales.to_first(member_outputs.scores[:, 1] + bias_correction))
                - plain
            )
            errors, doubt = labels[:, 0] - plain, 2 * np.var(labels[:, 0] - plain)
            blend = float(
                np.clip((apart @ errors + doubt / 2) / (apart @ apart + doubt + 1e-12), 0, 1)
            )
            plain = plain + blend * apart
        centre = np.asarray(self._scales.to_last(np.maximum(plain, self._lowest)))
        fitted = ConformalIntervals.fit(
            member_outputs, centre, labels[:, -1] - centre, groups, blend, bias_correction
        )
        return dataclasses.replace(self, calibration=fitted)

    @property
    def _lowest(self) -> float:
        return (
            -LARGEST if self.floor is None else (self.floor - self.scales[0][0]) / self.scales[0][1]
        )

    def thresholds(self, coverage: float) -> np.ndarray:
        return np.array([self.calibration.quantile(coverage) if self.calibration else 0.0])

    def graph(self, member_outputs: MemberOutputs, limits: Any) -> Outputs:
        scores, fitted = (
            tf.reduce_sum(member_outputs.member_scores * member_outputs.weights[..., None], axis=1),
            self.calibration,
        )
        found = {"prediction": scores[:, 0]}
        if fitted:
            second = self._scales.to_first(scores[:, -1] + float(fitted.bias_correction))
            found["prediction"] += float(fitted.blend) * (second - scores[:, 0])
            centre = self._scales.to_last(tf.maximum(found["prediction"], self._lowest))
            reach = limits * fitted.difficulty(member_outputs, centre)
            found |= {
                "lower": self._scales.to_first(centre - reach),
                "upper": self._scales.to_first(centre + reach),
            }
        (mean, deviation), floor = self.scales[0], -math.inf if self.floor is None else self.floor
        found = {name: tf.maximum(x * deviation + mean, floor) for name, x in found.items()}
        return found | {"scores": found["prediction"][:, None]}

    def columns(self, outputs: Outputs) -> dict[str, Any]:
        return {name: outputs[name] for name in ("prediction", "lower", "upper") if name in outputs}

    def per_example_loss(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        return np.asarray((self.predicted_labels(outputs) - labels)[:, -1] ** 2)

    def predicted_labels(self, outputs: Outputs) -> np.ndarray:
        return self._scales.labels(outputs["prediction"].astype(float))

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        return self.predicted_labels(outputs)

    def agrees(self, scores: np.ndarray, lessons: np.ndarray) -> np.ndarray:
        """To within a quarter of the labels' standard deviation."""
        return np.asarray(np.abs(scores - lessons)[:, 0] < 0.25)

    def explained_score(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["prediction"], float)

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        return np.eye(len(_EDGES) + 1)[self.strata(self.predicted_labels(outputs))]

    def margin(self, outputs: Outputs) -> np.ndarray:
        width = np.ptp(list(self.columns(outputs).values()), axis=0)
        return np.asarray(1 / (1 + width / self.scales[0][1]))

    def metrics(self, outputs: Outputs, labels: np.ndarray, groups: Any) -> dict[str, Any]:
        truths = self._scales.values(labels)
        squares, ends = (outputs["prediction"] - truths) ** 2, self.columns(outputs)
        spread = (
            stats.norm.ppf(0.975) * squares.std() / np.sqrt(effective_sample_size(squares, groups))
        )
        found = {
            "rmse": float(np.sqrt(squares.mean())),
            "rmse_interval": np.sqrt(
                np.maximum(squares.mean() + np.array([-spread, spread]), 0)
            ).tolist(),
            "mae": float(np.sqrt(squares).mean()),
            "r2": float(1 - squares.mean() / truths.var())
            if truths.std() > 1e-9 * self.scales[0][1]
            else None,
            "mean_rmse": float(np.sqrt(np.mean((truths - self.scales[0][0]) ** 2))),
            "examples": len(truths),
        }
        if "lower" not in ends:
            return found | {"interval_coverage": None, "mean_interval_width": None}
        slack = 1e-6 * (self.scales[0][1] + np.abs(truths))  # The ends are in float32.
        covered = (ends["lower"] - slack <= truths) & (truths <= ends["upper"] + slack)
        width = np.mean(ends["upper"].astype(float) - ends["lower"])
        return found | {
            "interval_coverage": float(covered.mean()),
            "mean_interval_width": float(width),
        }

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        typed = (self._scales.values(labels) / self.scales[0][1]).round(12) * self.scales[0][1]
        table = pd.DataFrame({"label": typed} | self.columns(outputs)).astype(float)
        return table.rename(columns={"prediction": "predicted"})

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {"labels": self._scales.values(labels), "predicted": outputs["prediction"]}

    def plots(self) -> list[Plot]:
        return [plots.PREDICTED_AGAINST_TRUE, plots.RESIDUALS]

    @classmethod
    def format_metric(cls, figure: float) -> str:
        return f"{figure:,.0f}" if 1000 <= abs(figure) < 1e15 else f"{figure:.4g}"

    @classmethod
    def verdict(cls, metrics: Mapping[str, Any]) -> str:
        clear = metrics["rmse_interval"][1] < metrics["mean_rmse"]
        text = (
            f"Its typical error (RMSE) is {cls.format_metric(metrics['rmse'])}. Always guessing the mean "
            f"errs by {cls.format_metric(metrics['mean_rmse'])}, so it is {'' if clear else 'not '}clearly "
            "better than that."
        )
        if (covered := metrics["interval_coverage"]) is not None:
            text += f" Its 90% intervals held the true value {covered:.0%} of the time."
        return text

    @classmethod
    def summary(cls, metrics: Mapping[str, Any]) -> dict[str, str]:
        low, high = map(cls.format_metric, metrics["rmse_interval"])
        rows = {
            "RMSE": f"{cls.format_metric(metrics['rmse'])}  (95% interval {low} to {high})",
            "Absolute error": cls.format_metric(metrics["mae"]),
        }
        if metrics["r2"] is not None:
            rows["R²"] = f"{metrics['r2']:.3f}"
        if (covered := metrics["interval_coverage"]) is not None:
            rows["90% intervals"] = (
                f"cover {covered:.1%} with a width of {cls.format_metric(metrics['mean_interval_width'])}"
            )
        return rows


def _cells(dataset: Dataset, split: Split) -> pd.Series:
    cells = pd.Series(np.array(dataset.label_texts, object)[split.labels], split.lines)
    cells.attrs = {} if split.given is None else split.given.attrs
    return cells
