"""Scores `--fine_tune` beside the default, on the same training and test images.

    python -m benchmarks.fine_tuning SIZE SEEDS DATASET ...    # such as 20 0,1 cifar10 rubbish/

A data set without a test split is scored on the later half of each class. At most 300 test images
are scored. Neither run reads the class names, so that fine-tuning is their only difference.
"""

import os
import sys

from benchmarks.pretrained import with_test_split
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.execution.scheduler import NETWORKS
from keras_ensembles.fitting.cross_validation import predict_test_split

_MAX_TEST_EXAMPLES = 300


def _processor_seconds() -> float:
    """Returns the time of this process and of the workers that have ended."""
    return sum(os.times()[:4])


def measure(dataset: Dataset, size: int, seed: int, fine_tune: bool) -> str:
    """Returns one run's test accuracy and processor time, and how its networks score alone."""
    settings = Settings(samples_per_class=size, seed=seed, use_names=False, fine_tune=fine_tune)
    started_at = _processor_seconds()
    with trained_in_memory(dataset, settings) as fitted:
        seconds, metrics = _processor_seconds() - started_at, fitted.metrics()
        line = f"{metrics['accuracy']:.1%} of {metrics['examples']} in {seconds:.0f} s"
        if networks := [task for task in fitted.healthy if task.kind == NETWORKS]:
            alone = predict_test_split(fitted.data, networks, fitted.store).metrics_by_size[-1]
            weight = metrics["member_kinds"][0]["weight"]
            frozen = metrics["member_accuracies"][len(networks)]
            line += (
                f"; networks {alone:.1%}, weight {weight:.0%}; same backbone frozen {frozen:.1%}"
            )
    return line


def main(size: int, seeds: list[int], sources: list[str]) -> None:
    for seed in seeds:
        for source in sources:
            dataset = with_test_split(source, Settings(), _MAX_TEST_EXAMPLES)
            for name, fine_tune in (("default", False), ("--fine_tune", True)):
                result = measure(dataset, size, seed, fine_tune)
                print(f"{dataset.name} N={size} seed={seed} {name}: {result}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), list(map(int, sys.argv[2].split(","))), sys.argv[3:])
