"""Occlusion heat maps: how much a prediction weakens when each part of an input is covered."""

import numpy as np
import pandas as pd

from keras_ensembles.data.array_columns import array_cells
from keras_ensembles.data.inputs.kinds import file_input
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector


def occlusion_map(predictor: Predictor, row: pd.DataFrame, name: str, grid_size: int) -> np.ndarray:
    """Returns a value from 0 to 1 for each cell of a grid over the picture of one row's `name`.

    Since it needs only predictions, it works for any members.
    """
    value = row[name].iloc[0]
    copies, cells = file_input(predictor.schema, name).occlusions(value, grid_size)
    variants = row.iloc[[0] * (1 + len(copies))].assign(**{name: array_cells([value, *copies])})
    scores = inspector(predictor.target).explained_score(predictor.predict_inputs(variants))
    heat = np.maximum(np.tensordot(scores[0] - scores[1:], cells, 1) / cells.sum(axis=0), 0)
    return np.asarray(heat / max(heat.max(), 1e-9))
