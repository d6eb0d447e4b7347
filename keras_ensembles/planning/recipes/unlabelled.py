"""The default recipes' encoders, fitted to examples that have no labels yet."""

import dataclasses

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.data.opening import open_inputs
from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.tables import table_dataset
from keras_ensembles.encoders.backbones.loading import pretrained_encoder
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.planning.recipes.tuned_tables import fit_table_encoders


def fit_without_labels(
    cells: pd.DataFrame, schema: Schema, settings: Settings
) -> tuple[Schema, Preprocessor]:
    """Returns a fitted schema and encoders. `schema` has one file input, or no inputs yet."""
    if images := inputs_for_encoder(schema, "image"):
        encoder = pretrained_encoder(images, settings)
        return dataclasses.replace(schema, shape=encoder.shape), Preprocessor((encoder,))
    # Alternating labels stand in for real ones, and make no column look like a leak.
    labels = pd.Series(np.arange(len(cells)) % 2).astype(str)
    dataset = table_dataset("The table", cells, labels, settings, schema)
    if dataset.schema.files:  # A sample of the recordings shows their length and their channels.
        sample = dataset.map_splits(lambda x: x[np.arange(0, len(cells), len(cells) // 64 + 1)])
        dataset = open_inputs(sample, dataclasses.replace(settings, skip_unreadable=True))
    return dataset.schema, Preprocessor(
        fit_table_encoders(dataset.train.read_all(), dataset, settings)
    )
