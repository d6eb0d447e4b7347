"""Examines the predictions of a classification run."""

import numpy as np
import pandas as pd

from keras_ensembles.data.formatting import format_flag
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.inspectors.inspector import TargetInspector, ThresholdChoice
from keras_ensembles.targets.outputs import Outputs, ReportData
from keras_ensembles.targets.recall_threshold import recall_thresholds


class ClassificationInspector(TargetInspector[Classification]):
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """Returns the log odds of the first example's predicted class against the runner-up."""
        logits = self.target.head.calibration_logits(outputs["scores"].astype(float))
        label = outputs["label_index"][0]
        return np.asarray(logits[:, label] - np.delete(logits, label, axis=1).max(axis=1))

    def outcomes(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(np.eye(len(self.target.names))[labels])

    def guessing_error(self, labels: np.ndarray) -> float:
        return float(1 - np.bincount(labels).max() / len(labels))

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(np.maximum(outputs["scores"], 0))

    def margin(self, outputs: Outputs) -> np.ndarray:
        """Returns the difference between the two highest scores."""
        top = np.partition(outputs["scores"], -2, axis=1)
        return np.asarray(top[:, -1] - top[:, -2])

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        names = np.array(self.target.names, object)
        return pd.DataFrame({
            "label": names[labels],
            "label_probability": outputs["scores"][np.arange(len(labels)), labels],
            "predicted": names[outputs["label_index"]],
            "confidence": outputs["confidence"],
        })  # fmt: skip

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "labels": labels,
            "predicted": outputs["label_index"],
            "confidence": outputs["confidence"],
            "scores": outputs["scores"].astype(np.float32),
            "unfamiliar": outputs.get("unfamiliar", np.zeros(len(labels), bool)),
        }

    def threshold_choices(self, data: ReportData) -> list[ThresholdChoice]:
        """With two classes, offers the thresholds of `--min_recall`, the rarer class's first."""
        calibration, names = self.target.calibration, self.target.names
        if (
            len(names) != 2
            or "scores" not in data
            or not len(getattr(calibration, "positives", ()))
        ):
            return []
        choices, recalls = [], np.arange(1, 1000) / 1000
        for index in np.argsort(calibration.positives.sum(axis=0), kind="stable"):
            thresholds = recall_thresholds(calibration, index, recalls)
            flags = {
                threshold: format_flag("min_recall", f"{names[index]}:{recall:g}")
                for threshold, recall in zip(thresholds, recalls, strict=True)
                if not np.isnan(threshold)
            }
            # The rule also flags every unfamiliar example.
            scores = np.where(
                data.get("unfamiliar", False), np.float32(1), data["scores"][:, index]
            )
            positives = data["labels"] == index
            choices += ThresholdChoice.of(names[index], scores, positives, flags)
        return choices

    def agrees(self, scores: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
        return np.asarray(scores.argmax(axis=1) == soft_labels.argmax(axis=1))
