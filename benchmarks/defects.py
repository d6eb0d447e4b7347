"""Scores an anomaly run on an inspection set, beside PatchCore, and then the default classifier.

    python3 -m venv peers && peers/bin/pip install torch timm pillow
    python -m benchmarks.defects peers/bin/python FOLDER GOOD_CLASS [classifier]

FOLDER has `train/` and `test/` with class folders, and `masks/` with a PNG file for each defect.
Times are of the processor, so that they hold on a busy machine too.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from sklearn.metrics import roc_auc_score

import keras_ensembles
from keras_ensembles.prediction.heat_maps import at_image_size

_PEER = Path(__file__).with_name("peer_patchcore.py")


def core_seconds(*command):
    """Runs a command, and returns its processor time and its output."""
    before = sum(psutil.Process().cpu_times()[2:4])
    output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    return sum(psutil.Process().cpu_times()[2:4]) - before, output


def peak_share(maps, paths, masks):
    """Returns how often a map's peak lies inside the mask, in the file's own pixels."""
    hits = []
    for heat, path in zip(maps, paths, strict=True):
        if (mask := masks / f"{path.stem}.png").exists():
            truth = np.asarray(Image.open(mask).convert("L")) > 127
            hits += [truth.flat[at_image_size(heat, truth.shape).argmax()]] * int(truth.any())
    return np.mean(hits)


def main(peer_python, folder, good, classifier=None):
    folder, program = Path(folder), [sys.executable, "-m", "keras_ensembles"]
    train, test, paths = folder / "train" / good, folder / "test", sorted(folder.glob("test/*/*"))
    is_defective = [path.parent.name != good for path in paths]
    with tempfile.TemporaryDirectory() as scratch:
        run = f"--run_dir={scratch}/run"
        seconds = core_seconds(*program, "train", f"--dataset={train}", run, "--target=anomaly")[0]
        seconds += core_seconds(*program, "predict", f"--inputs={test}", run)[0]
        found = json.loads(
            core_seconds(*program, "evaluate", f"--dataset={test}", run, "--json")[1]
        )
        keys = ("roc_auc", "recall", "false_alarm_rate", "peak_on_defect", "pixel_roc_auc")
        print("Ours:", *(f"{key} {found[key]:.3f}," for key in keys), f"{seconds:.0f} core-seconds")

        seconds = core_seconds(peer_python, _PEER, train, test, f"{scratch}/peer.npz")[0]
        maps = np.load(f"{scratch}/peer.npz")["maps"]
        auc, peaks = (
            roc_auc_score(is_defective, maps.max(axis=(1, 2))),
            peak_share(maps, paths, folder / "masks"),
        )
        print(
            f"PatchCore: roc_auc {auc:.3f}, peak_on_defect {peaks:.3f}, {seconds:.0f} core-seconds"
        )
        if classifier:
            ensemble = keras_ensembles.train(folder / "train", f"{scratch}/classes")
            found, estimate = ensemble.evaluate(test), ensemble.metrics["balanced_accuracy"]
            scores = ensemble.predict(paths, probabilities=True)[f"probability_{good}"]
            print(f"With all labels: balanced accuracy {found['balanced_accuracy']:.3f}", end=" ")
            print(
                f"for an estimate of {estimate:.3f},",
                f"roc_auc {roc_auc_score(is_defective, -scores):.3f}",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
