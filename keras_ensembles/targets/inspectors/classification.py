"""Examines the predictions of a classification run."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from keras_ensembles.targets.inspectors.inspector import TargetInspector
from keras_ensembles.targets.outputs import Outputs

if TYPE_CHECKING:
    from keras_ensembles.targets.classification import Classification  # noqa: F401


class ClassificationInspector(TargetInspector["Classification"]):
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """Returns the log odds of the first example's predicted class against the runner-up."""
        logits = self.target.head.calibration_logits(outputs["scores"].astype(float))
        label = outputs["label_index"][0]
        return np.asarray(logits[:, label] - np.delete(logits, label, axis=1).max(axis=1))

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
        }

    def agrees(self, scores: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
        return np.asarray(scores.argmax(axis=1) == soft_labels.argmax(axis=1))
