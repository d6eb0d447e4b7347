"""Measures the share of a training step that `tuned`'s augmentation takes, on one core."""

import multiprocessing
import os
import time

import numpy as np

from keras_ensembles import build_member
from keras_ensembles.config import machine
from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.data.examples import Examples
from keras_ensembles.execution import worker
from keras_ensembles.members.batches.stream import batch_stream
from keras_ensembles.members.networks.loop import Trainer
from keras_ensembles.planning.recipes.tuned_images import TunedImages

_TARGET_SHARE = 0.15
_STEPS = 50
_ROUNDS = 5


def augmentation_share(image_size: int, precision: str) -> float:
    """Times batches alone and whole steps in turn, and returns the median of their ratios."""
    data = DataSummary("random", 10, 500, (image_size, image_size, 3))
    images = np.random.default_rng(0).integers(0, 256, (data.examples, *data.shape), np.uint8)
    examples = Examples.from_array(images, np.arange(data.examples) % data.classes)
    recipe = TunedImages().network_recipe(None, data, None)
    model = build_member("compact-7-32", data.shape, data.classes)
    trainer = Trainer(model, recipe, precision)
    trainer.optimizer.total_steps.assign(recipe.schedule(data.examples).steps)
    batches = iter(batch_stream(examples, (0.5, 0.5, 0.5), recipe, 0))
    trainer.advance(batches, 2)
    shares = []
    for _ in range(_ROUNDS):
        started = time.perf_counter()
        for _ in range(_STEPS):
            next(batches)
        augmented_at = time.perf_counter()
        trainer.advance(batches, _STEPS)
        shares.append((augmented_at - started) / (time.perf_counter() - augmented_at))
    return float(np.median(shares))


def main() -> None:
    precision = machine.resolve_precision("auto")
    # TensorFlow reads these variables when it is imported, so the work needs a new process.
    os.environ.update(worker.environment(threads=1))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        for image_size in (32, 64):
            share = pool.apply(augmentation_share, (image_size, precision))
            print(
                f"{image_size} px, {precision}: {share:.0%} of a step "
                f"(target: under {_TARGET_SHARE:.0%})"
            )


if __name__ == "__main__":
    main()
