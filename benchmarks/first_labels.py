"""Accuracy against the number of labels, by the labelling page's picks and by random ones.

    python -m benchmarks.first_labels PLOT.png SET SET ...

Each SET is a folder with a folder for each class, which stands in for the user's answers. For each
of five seeds, a random half is offered for labelling and the page's model is scored on the rest.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.preprocessing import normalize

from keras_ensembles.config.settings import Settings
from keras_ensembles.runs.labelling.label_file import LabelFile
from keras_ensembles.runs.labelling.session import GRID, Session, fit_labels
from keras_ensembles.runs.pool import Pool

_GRIDS = 5


def accuracies(pool: Pool, points: dict[int, np.ndarray], seed: int, way: str) -> Iterator[float]:
    truths = np.array([path.parent.name for path in pool.paths])
    offered, scored = np.array_split(np.random.RandomState(seed).permutation(list(points)), 2)
    pool.points = {row: points[row] for row in offered.tolist()}
    pool.errors = dict.fromkeys(scored.tolist(), "kept for scoring")
    with tempfile.TemporaryDirectory() as folder:
        session = Session(pool, file := LabelFile(Path(folder, "a.csv"), pool), sorted(set(truths)))
        for drawn in offered[: _GRIDS * GRID].reshape(_GRIDS, GRID).tolist():
            rows = [tile["id"] for tile in session.state()["grid"]] if way == "page" else drawn
            session.answer({row: truths[row] for row in rows})
            fit = fit_labels(points, file.by_row())
            assert fit
            scores = fit.model.predict(normalize([points[row] for row in scored]))
            yield 100 * np.mean(np.array(fit.names)[scores.argmax(axis=1)] == truths[scored])


def main(plot: Path, folders: list[Path]) -> None:
    figure = Figure(figsize=(3 * len(folders), 2.8), layout="constrained")
    for axes, folder in zip(figure.subplots(1, len(folders), sharey=True), folders, strict=True):
        pool = Pool(folder, Settings())
        for rows in pool.batches():
            pool.read(rows)
        points = pool.points
        for way in ("page", "random"):
            means = np.mean(
                [list(accuracies(pool, points, seed, way)) for seed in range(5)], axis=0
            )
            axes.plot(GRID * np.arange(1, _GRIDS + 1), means, "o-", label=way)
            print(folder.name, len(points), way, means.round(1), flush=True)
        axes.set(title=folder.name, xlabel="Labels")
        axes.grid(alpha=0.3)
    figure.axes[0].set(ylabel="Accuracy, %")
    figure.axes[0].legend()
    figure.savefig(plot, dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
