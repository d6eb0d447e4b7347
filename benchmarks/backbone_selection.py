"""Measures what choosing among the backbones costs, and whether it flatters the estimate.

    python -m benchmarks.backbone_selection FOLDER [FOLDER ...]

Each folder has class folders. Five seeds draw training sets from the first half of each class, and
the other half is the test set. Each is fitted with all candidates and with the chosen ones. With
10 images per class the candidates include SigLIP, which sees 200 test images at most.
"""

import sys

import numpy as np
import pandas as pd

from keras_ensembles.config.recipe import DataSummary
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.splitting import Splitter, balanced_rows
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder, zero_shot_checkpoint
from keras_ensembles.encoders.backbones.loading import pretrained_encoder
from keras_ensembles.members.probes.probe import as_regression, single_threaded_blas
from keras_ensembles.planning.recipes.pretrained import Pretrained
from keras_ensembles.planning.steps import no_progress, open_for_training
from keras_ensembles.selection.backbone_dropping import without_useless_backbones
from keras_ensembles.selection.backbones import gains_from_class_names
from keras_ensembles.selection.comparison import ProbeComparison
from keras_ensembles.targets.kinds import fit_target

_SEEDS = 5
_FEW = 10
_POOL_FOR_FEW = 20


def estimate_and_accuracy(encoder, train, test, target):
    """Fits the default's probes, and weights them as `train` does."""
    summary = DataSummary("", target.output_size, len(train), (1,), blocks=tuple(encoder.blocks))
    probes, head = Pretrained().probes(summary).values(), target.head

    def scores(fitted, predicted):
        by_probe = []
        for probe in probes:
            examples = as_regression(fitted.select(probe.blocks), head, target.output_size, True)
            arrays = probe.solve(examples, head, 0)
            by_probe.append(head.scores(probe.apply(arrays, predicted.select(probe.blocks).inputs)))
        return np.stack(by_probe, axis=1)

    folds = list(Splitter(5).split(train.labels))
    held_out = np.empty((len(train), len(probes), target.output_size))
    for fitted, predicted in folds:
        held_out[predicted] = scores(train[fitted], train[predicted])
    averaged = np.empty((len(train), target.output_size))
    for fitted, predicted in folds:
        weights = target.member_weights(held_out[fitted], train.labels[fitted])
        averaged[predicted] = weights @ held_out[predicted]
    final = target.member_weights(held_out, train.labels) @ scores(train, test)
    return 100 * target.score(averaged, train.labels), 100 * target.score(final, test.labels)


def measure(folder):
    settings = Settings(recipe="pretrained")
    dataset = open_for_training(folder, settings)
    target, split = fit_target(dataset, settings), dataset.train
    labels, rank = split.labels, pd.Series(split.labels).groupby(split.labels).cumcount().to_numpy()
    half = np.bincount(labels).min() // 2
    base = pretrained_encoder(dataset.schema.names(), settings)
    examples = Examples(base.encode(split.read_all(), no_progress), labels)

    checkpoint = zero_shot_checkpoint(settings)
    reader = BackboneEncoder(base.columns, (224, 224, 3)).with_backbone(checkpoint, 224)
    reader = reader.with_class_names(target.names, checkpoint)
    named = reader.with_backbones([*base.backbones, *reader.backbones])
    is_test = rank >= half
    few = np.flatnonzero(
        (rank < _POOL_FOR_FEW) | is_test & (rank < half + 200 // len(target.names))
    )
    features = reader.encode(split.with_image_shape(reader.shape).read(few), no_progress)
    with_reader = Examples(examples[few].features | features, labels[few])

    for per_class, every, pool, tested in (
        (_FEW, named, with_reader, is_test[few]),
        (half * 2 // 3, base, examples, is_test),
    ):
        for seed in range(_SEEDS):
            train = pool[~tested]
            train = train[balanced_rows(train.labels, target.names, per_class, seed)]
            comparison = ProbeComparison(train, target, 0)
            chosen = every if gains_from_class_names(comparison, base, every) else base
            chosen = without_useless_backbones(chosen, comparison)
            for name, encoder in (("all", every), ("chosen", chosen)):
                estimate, accuracy = estimate_and_accuracy(encoder, train, pool[tested], target)
                yield {
                    "set": dataset.name,
                    "per class": per_class,
                    "backbones": name,
                    "accuracy": accuracy,
                    "estimate - accuracy": estimate - accuracy,
                    **{
                        x.name: any(x.name == y.name for y in encoder.backbones)
                        for x in every.backbones
                    },
                }


def main(folders):
    with single_threaded_blas():
        results = pd.DataFrame(row for folder in folders for row in measure(folder))
    results = results.fillna(False).astype(dict.fromkeys(results.columns[3:], float))
    print(results.groupby(["set", "per class", "backbones"]).mean().round(2).to_string())
    print(results.groupby("backbones").mean(numeric_only=True).round(2).to_string())


if __name__ == "__main__":
    main(sys.argv[1:])
