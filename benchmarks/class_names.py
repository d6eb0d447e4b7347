"""Measures what the class names gain, and what wrong or meaningless ones cost.

    python -m benchmarks.class_names SIZES DATASET ...    # such as 2,10 cifar10 rubbish/

A data set without a test split is scored on the later half of each class. At most 1,000 test
images are scored.
"""

import dataclasses
import sys
from collections.abc import Sequence

import numpy as np
import pandas as pd

from benchmarks.pretrained import with_test_split
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset

_SEEDS = 5
_MAX_TEST_EXAMPLES = 1000
_CONDITIONS = ("own names", "numbers", "shuffled names", "--nouse_names")


def _class_names(names: Sequence[str], condition: str, seed: int) -> tuple[str, ...]:
    if condition == "numbers":
        return tuple(map(str, range(len(names))))
    if condition == "shuffled names":
        return tuple(np.random.RandomState(seed).permutation(names).tolist())
    return tuple(names)


def measure(dataset: Dataset, size: int, condition: str, seed: int) -> dict[str, float]:
    """Returns one run's metrics in percent, and whether it kept the zero-shot backbone."""
    names = _class_names(dataset.label_texts, condition, seed)
    use_names = False if condition == "--nouse_names" else None
    settings = Settings(samples_per_class=size, seed=seed, use_names=use_names)
    with trained_in_memory(dataclasses.replace(dataset, label_texts=names), settings) as fitted:
        metrics = fitted.metrics()
    return {
        "accuracy": 100 * metrics["accuracy"],
        "estimate": 100 * metrics["cross_fitted_accuracy"],
        "coverage": 100 * metrics["set_coverage"],
        "kept": any(block.class_names for block in fitted.data.preprocessor.blocks),
    }


def main(sizes: list[int], sources: list[str]) -> None:
    for source in sources:
        dataset = with_test_split(source, Settings(), _MAX_TEST_EXAMPLES)
        for size in sizes:
            for condition in _CONDITIONS:
                runs = pd.DataFrame(measure(dataset, size, condition, s) for s in range(_SEEDS))
                means = runs.mean()
                by_seed = ", ".join(f"{accuracy:.1f}" for accuracy in runs["accuracy"])
                print(
                    f"{dataset.name} N={size} {condition}: {means['accuracy']:.1f} ({by_seed}), "
                    f"estimate {means['estimate']:.1f}, sets cover {means['coverage']:.1f}, "
                    f"SigLIP kept {runs['kept'].sum()} times",
                    flush=True,
                )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1].split(","))), sys.argv[2:])
