"""How well each of two runs tells the other's images from new ones of its own kind.

python -m benchmarks.unfamiliar RUN_A NEW_IMAGES_A RUN_B NEW_IMAGES_B
"""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import keras_ensembles


def report(run_dir: str, own: str, other: str) -> None:
    ensemble = keras_ensembles.load(run_dir)
    near, far = (ensemble.predict(images)["unfamiliarity"].dropna() for images in (own, other))
    area = roc_auc_score(np.repeat([0, 1], [len(near), len(far)]), np.append(near, far))
    print(
        f"{run_dir}: flags {np.mean(near > 1):.1%} of {len(near)} of its own kind and "
        f"{np.mean(far > 1):.1%} of {len(far)} others. AUROC {area:.2f}."
    )


if __name__ == "__main__":
    run_a, images_a, run_b, images_b = sys.argv[1:]
    report(run_a, images_a, images_b)
    report(run_b, images_b, images_a)
