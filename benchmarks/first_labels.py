"""Plots accuracy against the number of labels, for the labelling page's picks and random ones.

    python -m benchmarks.first_labels PLOT.png SET SET ...

Each SET is a folder with a folder for each class, which stands in for the user's labels. For each
of five seeds, a random half is offered for labelling and the page's model is scored on the rest.
"""

import operator
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from keras_ensembles.api.pool import Pool
from keras_ensembles.config.settings import Settings
from keras_ensembles.web.labelling.identities import Identities
from keras_ensembles.web.labelling.online_probe import fit_probe
from keras_ensembles.web.labelling.reader import Reader
from keras_ensembles.web.labelling.store import LabelStore
from keras_ensembles.web.labelling.views import BATCH_SIZE, Views

_GRIDS = 5
_SEEDS = 5


def accuracies(
    pool: Pool, embeddings: dict[int, np.ndarray], seed: int, strategy: str
) -> Iterator[float]:
    """Yields the test accuracy in percent after each grid of labels."""
    (image_column,) = pool.schema.names()
    labels = np.array([path.parent.name for path in pool.cells[image_column]])
    offered, test = np.array_split(np.random.RandomState(seed).permutation(list(embeddings)), 2)
    test_embeddings = np.array([embeddings[row] for row in test])
    # The page takes the test examples for unreadable ones, and so never offers them.
    pool.embeddings = {row: embeddings[row] for row in offered.tolist()}
    pool.errors = dict.fromkeys(test.tolist(), "kept for scoring")
    with tempfile.TemporaryDirectory() as folder:
        identities, reader = Identities(pool, Path(folder)), Reader(pool)
        reader.is_done = True
        store = LabelStore(Path(folder, "labels.csv"), identities, sorted(set(labels)))
        keys = {row: identities.keys[input_id] for input_id, row in identities.rows.items()}
        given: dict[int, tuple[str, ...]] = {}
        for rows in offered[: _GRIDS * BATCH_SIZE].reshape(_GRIDS, BATCH_SIZE).tolist():
            if strategy == "page":
                rows = [identities.rows[x["id"]] for x in Views(store, reader).batch()["items"]]
            given |= {row: (str(labels[row]),) for row in rows}
            changes = {keys[row]: given[row] for row in rows}
            store.apply(str(len(given)), "", operator.methodcaller("with_labels", changes))
            probe = fit_probe(embeddings, pool.hashes, given)
            assert probe
            predicted = np.array(probe.classes)[probe.predict(test_embeddings).argmax(axis=1)]
            yield 100 * np.mean(predicted == labels[test])


def main(plot: Path, folders: list[Path]) -> None:
    figure = Figure(figsize=(3 * len(folders), 2.8), layout="constrained")
    (panels,) = figure.subplots(1, len(folders), sharey=True, squeeze=False)
    for axes, folder in zip(panels, folders, strict=True):
        pool = Pool(folder, Settings())
        for rows in pool.batches():
            pool.read(rows)
        embeddings = pool.embeddings
        for strategy in ("page", "random"):
            curves = [list(accuracies(pool, embeddings, seed, strategy)) for seed in range(_SEEDS)]
            means = np.mean(curves, axis=0)
            axes.plot(BATCH_SIZE * np.arange(1, _GRIDS + 1), means, "o-", label=strategy)
            print(folder.name, len(embeddings), strategy, means.round(1), flush=True)
        axes.set(title=folder.name, xlabel="Labels")
        axes.grid(alpha=0.3)
    figure.axes[0].set(ylabel="Accuracy, %")
    figure.axes[0].legend()
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
