"""What the class names gain, and what wrong or empty ones cost.

    python -m benchmarks.class_names SIZES DATASET ...    # such as 2,10 cifar10 rubbish/

A set without a test split gives the later half of each class for one. Of a larger one, 1,000
images are scored.
"""

import dataclasses
import functools
import sys

import numpy as np

from benchmarks.pretrained import with_test_split
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones import encoder
from keras_ensembles.runs.training import trained_in_memory

_SEEDS = 5


def main(sizes: list[int], sources: list[str]) -> None:
    encoder.extractor = functools.cache(encoder.extractor)  # Every run has the same networks.
    for source in sources:
        dataset = with_test_split(source, Settings(), 1000)
        names = np.array(dataset.label_texts)
        for size in sizes:
            for way in ("own names", "numbers", "shuffled names", "--nouse_names"):
                figures = []
                for seed in range(_SEEDS):
                    shuffled = np.random.RandomState(seed).permutation(names)
                    texts = {"numbers": range(len(names)), "shuffled names": shuffled}.get(
                        way, names
                    )
                    renamed = dataclasses.replace(dataset, label_texts=tuple(map(str, texts)))
                    use_names = False if way == "--nouse_names" else None
                    settings = Settings(samples_per_class=size, seed=seed, use_names=use_names)
                    with trained_in_memory(renamed, settings) as fitted:
                        metrics = fitted.metrics()
                    keys = "accuracy", "cross_fitted_accuracy", "set_coverage"
                    kept = bool(fitted.data.encoder.class_names)
                    figures.append([*(100 * metrics[key] for key in keys), kept])
                accuracy, estimate, covered, kept = np.array(figures).T
                print(
                    f"{dataset.name} N={size} {way}: {accuracy.mean():.1f} "
                    f"({', '.join(f'{x:.1f}' for x in accuracy)}), estimate {estimate.mean():.1f}, "
                    f"sets cover {covered.mean():.1f}, SigLIP kept {kept.sum():.0f} times",
                    flush=True,
                )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1].split(","))), sys.argv[2:])
