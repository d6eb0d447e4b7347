"""Examines the predictions of a regression run."""

import math

import numpy as np
import pandas as pd

from keras_ensembles.targets.inspectors.inspector import TargetInspector
from keras_ensembles.targets.outputs import Outputs
from keras_ensembles.targets.regression import Regression


class RegressionInspector(TargetInspector[Regression]):
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(outputs["prediction"], float)

    def outcomes(self, labels: np.ndarray) -> np.ndarray:
        return np.asarray(self.target.transform.values(labels)[:, None])

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        strata = self.target.strata(self.target.predicted_labels(outputs))
        return np.eye(self.target.stratum_count)[strata]

    def margin(self, outputs: Outputs) -> np.ndarray:
        """Returns a value near 1 for a narrow interval, and near 0 for a wide one."""
        width = outputs.get("upper", outputs["prediction"]) - outputs.get(
            "lower", outputs["prediction"]
        )
        return np.asarray(1 / (1 + width / self.target.scales[0][1]))

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        # Rounding removes the noise that standardising left, and gives the labels as they were
        # typed.
        std = self.target.scales[0][1]
        decimals = 9 - math.floor(math.log10(std))
        values = np.array(
            [round(x, decimals) for x in self.target.transform.values(labels).tolist()]
        )
        # Adding zero turns a negative zero into a plain one.
        table = pd.DataFrame({"label": values + 0.0} | self.target.columns(outputs)).astype(float)
        return table.rename(columns={"prediction": "predicted"})

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {"labels": self.target.transform.values(labels), "predicted": outputs["prediction"]}

    def errors(self, outputs: Outputs, labels: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(outputs["prediction"] - self.target.transform.values(labels)))

    def soft_labels(self, outputs: Outputs) -> np.ndarray:
        return self.target.predicted_labels(outputs)

    def agrees(self, scores: np.ndarray, soft_labels: np.ndarray) -> np.ndarray:
        """Counts predictions as agreeing within a quarter of the labels' standard deviation."""
        return np.asarray(np.abs(scores - soft_labels)[:, 0] < 0.25)
