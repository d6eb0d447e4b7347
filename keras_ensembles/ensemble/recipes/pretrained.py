"""Ridge members on the features of frozen backbones."""

import dataclasses
import logging
from typing import Any

import numpy as np

from keras_ensembles.config.recipe import DataSummary, Part, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Examples
from keras_ensembles.encoders.backbones.encoder import (
    Backbones,
    backbone_sides,
    zero_shot_checkpoint,
)
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.errors import InputError
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.zero_shot_ridge import ZeroShotRidge
from keras_ensembles.targets.heads import Softmax, calibrated_log_loss

_log = logging.getLogger(__name__)

_NAMES_BELOW = 25  # Examples per class. From there the reader gains too little for its time.
_LEAST_GAIN = 0.02  # Of the held-out log loss.


class Pretrained(EnsembleRecipe):
    solving, most_examples = Recipe(epochs=1), 30_000

    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder:
        encoder, labels = Backbones.pretrained(settings), dataset.train.labels
        are_classes = labels.ndim == 1
        if settings.use_names and not are_classes:
            raise InputError("--use_names is for classes. Leave it out for numbers and tags.")
        if (wanted := settings.use_names) is None and settings.backbone:
            wanted = any(found.backbone.has_text_encoder for found in backbone_sides(settings))
        elif wanted is None:
            wanted = len(labels) < _NAMES_BELOW * len(dataset.label_texts)
        if not (wanted and are_classes):
            return encoder
        return encoder.reading(dataset.label_texts, zero_shot_checkpoint(settings))

    def trimmed(
        self, encoder: Encoder, train: Examples, settings: Settings
    ) -> tuple[Encoder, Examples]:
        """A reader of names that nobody asked for stays only if the held-out answers gain."""
        names = encoder.class_names
        if not names or settings.use_names or settings.backbone:
            return encoder, train
        assert isinstance(encoder, Backbones)
        fewer = encoder.without_last()
        without = Ridge(_stretches(_deepest(fewer.parts)))
        named = ZeroShotRidge(_stretches(_deepest(encoder.parts)), names)
        losses = [_held_out_loss(x, train, len(names.texts), settings) for x in (named, without)]
        if losses[0] < (1 - _LEAST_GAIN) * losses[1]:
            return encoder, train
        _log.info("%s and the class names gain nothing here, and are left out.", names.part.source)
        return fewer, dataclasses.replace(train, inputs=train.inputs[:, : fewer.parts[-1].stop])

    def image_side(self, settings: Settings) -> int:
        return max(backbone_sides(settings).values())

    def solved(self, data: DataSummary) -> dict[str, Probe]:
        """The last layers know objects and the middle ones textures. Either may suit the data."""
        deepest, names = _deepest(data.parts), data.names
        chosen = {f"{part.source}, last layer": [part] for part in deepest}
        if len(deepest) > 1:
            chosen["all last layers"] = deepest
        chosen["all middle layers"] = [part for part in data.parts if part not in deepest]
        chosen["all layers"] = list(data.parts)

        def member(parts: list[Part]) -> Probe:
            if not names or names.part not in parts:
                return Ridge(_stretches(parts))
            return ZeroShotRidge(_stretches(sorted(parts, key=names.part.__eq__)), names)

        return {name: member(parts) for name, parts in chosen.items() if parts}


def _deepest(parts: tuple[Part, ...]) -> list[Part]:
    return list({part.source: part for part in parts}.values())


def _stretches(parts: list[Part]) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in parts)


def _held_out_loss(member: Ridge, train: Examples, classes: int, settings: Settings) -> float:
    head = Softmax()
    examples = dataclasses.replace(train, labels=head.regression_targets(train.labels, classes))
    *_, answers, regression_targets = member.fitted(examples, head, settings.seed)
    return calibrated_log_loss(answers, np.argmax(regression_targets, axis=1))
