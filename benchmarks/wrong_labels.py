"""Makes a tenth of a data set's labels wrong, and counts them in the first tenth of `held_out.csv`.

python -m benchmarks.wrong_labels DATASET... [any flag of train]
"""

import dataclasses
import sys
import tempfile

import numpy as np
import pandas as pd
from absl import flags

import keras_ensembles
from benchmarks.labelling import with_wrong_labels
from keras_ensembles.cli import common_flags
from keras_ensembles.config.settings import Settings
from keras_ensembles.planning.steps import open_for_training


def share_found(source: str, keywords: dict) -> float:
    settings = Settings(**keywords)
    dataset = open_for_training(source, settings)
    labels, wrong = with_wrong_labels(dataset.train.labels, settings.seed)
    train = dataclasses.replace(dataset.train, labels=labels, names=None)
    with tempfile.TemporaryDirectory() as folder:
        keras_ensembles.train(dataclasses.replace(dataset, train=train), folder, **keywords)
        first = pd.read_csv(f"{folder}/held_out.csv")["input"][: len(wrong)]
    return float(np.isin(first, wrong).mean())


if __name__ == "__main__":
    values = flags.FlagValues()
    common_flags.define_settings(values)
    for name in values(sys.argv)[1:]:
        print(f"{name}: {share_found(name, common_flags.given_settings(values)):.0%}", flush=True)
