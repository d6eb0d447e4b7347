"""Scores an anomaly run and the default classifier on an inspection set.

    python -m benchmarks.defects FOLDER GOOD_CLASS

FOLDER has `train/` and `test/` with class folders, and `masks/` with a PNG file for each defect.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import keras_ensembles

_HALF_A_PATCH = 7  # This is in pixels of the heat map.


def peak_distances(maps, paths, masks):
    """Returns how far each map's peak is from its image's defect, in pixels of the map."""
    distances = []
    for heat, path in zip(maps, paths, strict=True):
        mask = Image.open(masks / f"{path.stem}.png").convert("L").resize(heat.shape[::-1])
        is_defect = np.asarray(mask) > 100
        to_defect = ndimage.distance_transform_cdt(~is_defect) if is_defect.any() else heat + np.inf
        distances.append(to_defect.flat[heat.argmax()])
    return np.array(distances)


def main(folder, good):
    folder = Path(folder)
    paths = sorted((folder / "test").glob("*/*"))
    labels = np.array([path.parent.name for path in paths])
    defective = [path for path in paths if path.parent.name != good]
    with tempfile.TemporaryDirectory() as scratch:
        anomaly = keras_ensembles.train(folder / "train" / good, f"{scratch}/a", target="anomaly")
        started = time.perf_counter()
        found = anomaly.predict(paths)
        prediction_seconds, started = (
            (time.perf_counter() - started) / len(paths),
            time.perf_counter(),
        )
        maps = anomaly.heat_maps(defective)
        map_seconds = (time.perf_counter() - started) / len(defective)
        distances = peak_distances(maps, defective, folder / "masks")
        counts = found["anomalous"].groupby(labels).agg(["sum", "size"])
        print(f"From {good} alone:")
        print(f"  ROC AUC {roc_auc_score(labels != good, found['anomaly_score']):.3f}")
        print(f"  flagged, of all: {counts.T.to_dict('list')}")
        print(f"  peak on the mask {np.mean(distances == 0):.1%}", end=", ")
        print(f"within half a patch {np.mean(distances <= _HALF_A_PATCH):.1%}")
        print(f"  a heat map takes {map_seconds / prediction_seconds:.2f} predictions", flush=True)

        classifier = keras_ensembles.train(folder / "train", f"{scratch}/b")
        found = classifier.predict(paths, probabilities=True)
        any_defect = roc_auc_score(labels == good, found[f"probability_{good}"])
        print("With all labels:")
        print(f"  balanced accuracy {balanced_accuracy_score(labels, found['label']):.1%}")
        print(f"  ROC AUC for any defect {any_defect:.3f}")
        print(f"  its own estimate {classifier.metrics['balanced_accuracy']:.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
