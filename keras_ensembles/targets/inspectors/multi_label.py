"""Examines the predictions of a multi-label run."""

import numpy as np
import pandas as pd

from keras_ensembles.targets.heads import log_odds
from keras_ensembles.targets.inspectors.inspector import TargetInspector
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.outputs import Outputs


class MultiLabelInspector(TargetInspector[MultiLabel]):
    def explained_score(self, outputs: Outputs) -> np.ndarray:
        """Sums the logits of the first example's predicted tags.

        If it has none, this returns the negated logit of its most likely tag.
        """
        logits = np.asarray(log_odds(outputs["scores"]))
        predicted = outputs["tags"][0]
        if predicted.any():
            return np.asarray(logits[:, predicted].sum(axis=1))
        return np.asarray(-logits[:, logits[0].argmax()])

    def stratum_probabilities(self, outputs: Outputs) -> np.ndarray:
        probabilities = np.column_stack(
            [outputs["scores"][:, self.target.stratifying_labels], np.ones(len(outputs["scores"]))]
        )
        none_before = np.cumprod(
            np.column_stack([np.ones(len(probabilities)), 1 - probabilities[:, :-1]]), axis=1
        )
        return np.asarray(probabilities * none_before)

    def margin(self, outputs: Outputs) -> np.ndarray:
        return np.asarray(np.abs(2 * outputs["scores"] - 1).min(axis=1))

    def out_of_fold_table(self, outputs: Outputs, labels: np.ndarray) -> pd.DataFrame:
        names = np.array(self.target.names, object)
        return pd.DataFrame({
            "label": ["; ".join(names[row > 0.5]) for row in labels],
            "label_probability": np.exp(-self.target.per_example_loss(outputs, labels)),
            "predicted": ["; ".join(names[row]) for row in outputs["tags"]],
        })  # fmt: skip

    def report_data(self, outputs: Outputs, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {"labels": labels > 0.5, "scores": outputs["scores"]}
