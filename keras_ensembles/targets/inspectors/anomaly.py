"""Examines the predictions of an anomaly run."""

import numpy as np
import pandas as pd

from keras_ensembles.targets.anomaly import Anomaly, are_outliers
from keras_ensembles.targets.inspectors.inspector import TargetInspector, ThresholdChoice
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE, Outputs, ReportData

_NAMES = np.array(["good", "anomalous"])
_MAX_FALSE_ALARMS = 0.5


class AnomalyInspector(TargetInspector[Anomaly]):
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["anomaly_score"], float)

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        return np.ones((len(outputs["scores"]), 1))

    def margin(self, outputs: Outputs) -> np.ndarray:
        """Returns each score's relative distance from the threshold."""
        scores, threshold = outputs["anomaly_score"], self.target.thresholds(DEFAULT_COVERAGE)[0]
        return np.asarray(np.abs(scores - threshold) / (np.abs(scores) + abs(threshold) + 1e-9))

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame({
            "label": _NAMES[self.target.strata(labels)],
            "predicted": _NAMES[outputs["anomalous"].astype(int)],
            "anomaly_score": outputs["anomaly_score"],
        })  # fmt: skip

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        threshold = self.target.thresholds(DEFAULT_COVERAGE)
        return {"labels": labels > 0, "scores": outputs["scores"], "threshold": threshold}

    def outliers(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        good, scores = np.flatnonzero(labels[:, 0] == 0), outputs["anomaly_score"]
        rows = good[are_outliers(scores[good])]
        return np.asarray(rows[np.argsort(-scores[rows])])

    def threshold_choices(self, data: ReportData) -> list[ThresholdChoice]:
        calibration = self.target.calibration
        rates = np.arange(1, 1000 * _MAX_FALSE_ALARMS + 1) / 1000
        flags = {
            calibration.threshold(rate): f"--false_alarms={rate:g}"
            for rate in rates[rates >= calibration.lowest_rate][::-1]
        }
        # An image whose score equals the threshold is not flagged.
        scores = np.nextafter(data["scores"][:, 0], -np.inf)
        return ThresholdChoice.of("anomalous", scores, data["labels"][:, 0], flags)
