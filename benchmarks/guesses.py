"""Scores the labelling page's guesses as labels are added.

    python -m benchmarks.guesses FOLDER

FOLDER holds the scorecard's archives. For each set of images, 120 are guessed, and each of ten
seeds labels others in a random order.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.scorecard.__main__ import unpacked
from benchmarks.scorecard.catalogue import CATALOGUE
from keras_ensembles.api.pool import Pool
from keras_ensembles.config.settings import Settings
from keras_ensembles.web.labelling.guesses import guess_labels
from keras_ensembles.web.labelling.online_probe import fit_probe
from keras_ensembles.web.labelling.zero_shot import ZeroShotClassifier

COUNTS, SEEDS, GUESSED = (0, 6, 12, 20, 40, 100), range(10), 120


def accuracies(old, new):
    """Returns the mean accuracy in percent, for each number of labels."""
    table = pd.concat([new.sample(GUESSED, random_state=0), old], ignore_index=True)
    pool, classes = Pool(table[["path"]], Settings()), sorted(set(table["label"]))
    for batch in pool.batches():
        pool.read(batch)
    zero_shot, by_name = ZeroShotClassifier(pool, Settings()), {}
    for batch in np.array_split(table.index, 10):
        by_name |= zero_shot.predict(batch.tolist(), classes)

    def accuracy(count, seed):
        labelled = table[GUESSED:].sample(frac=1, random_state=seed)[:count]
        labels = {row: (name,) for row, name in labelled["label"].items()}
        probes = [fit_probe(x.embeddings, pool.hashes, labels) for x in (pool, zero_shot)]
        guesses = guess_labels(range(GUESSED), probes, by_name, labels, classes)
        return np.mean([guess == (table["label"][row],) for row, guess in guesses.items()])

    return {count: 100 * np.mean([accuracy(count, seed) for seed in SEEDS]) for count in COUNTS}


def main(archives):
    root = unpacked(Path(archives))
    results = {
        name: accuracies(*entry.draw(root, 30, 0))
        for name, entry in CATALOGUE.items()
        if entry.family == "Images"
    }
    print(pd.DataFrame(results).T.round(1).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
