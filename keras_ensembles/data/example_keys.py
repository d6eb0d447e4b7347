"""Identifies labelled examples by their content, whatever a run's encoders make of them."""

import numpy as np
import pandas as pd

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.inputs.kinds import INPUT_KINDS
from keras_ensembles.data.schema import Schema

_ROWS_PER_PART = 2048


def example_keys(split: Split, schema: Schema) -> np.ndarray:
    """Returns a hash of each example's inputs. A lone file is not decoded for it."""
    if schema.lone_file_kind and split.file_info is not None:
        return np.asarray(split.file_info.index, np.uint64)
    count, keys = len(split.labels), []
    for part in np.array_split(np.arange(count), count // _ROWS_PER_PART + 1):
        rows = split.read(part)
        table = pd.DataFrame(
            {x.name: INPUT_KINDS[x.kind].hashable(rows[x.name]) for x in schema.columns}
        )
        keys.append(pd.util.hash_pandas_object(table.sort_index(axis=1), index=False).to_numpy())
    return np.concatenate(keys)
