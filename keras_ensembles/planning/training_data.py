"""The prepared data of a run."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from keras_ensembles.config.blocks import FeatureBlock, concatenated_shape
from keras_ensembles.config.plan import Plan
from keras_ensembles.config.recipe import DataSummary, Symmetries
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.images.symmetries import find_symmetries
from keras_ensembles.data.splitting import Folds
from keras_ensembles.encoders.images.pixels import PIXELS
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.members.networks.pretrained_network import PretrainedNetwork
from keras_ensembles.planning.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.targets.target import Target


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingData:
    """Everything that is settled before any member is trained.

    Attributes:
        settings: The user's settings, with the recipe and any stored decisions filled in.
        plan: The decisions. Those about the members may still be open.
        source: The data set, with only the inputs and examples in use, and the target's labels.
        recipe: The run's recipe.
        target: The fitted, uncalibrated target.
        preprocessor: The fitted encoders.
        train: The encoded training examples.
        test: The encoded test examples, if there are any.
        folds: The outer folds.
        leakage: A warning for each likely leak of the labels.
    """

    settings: Settings
    plan: Plan
    source: Dataset
    recipe: EnsembleRecipe
    target: Target
    preprocessor: Preprocessor
    train: Examples
    test: Examples | None
    folds: Folds
    leakage: Sequence[str] = ()

    @property
    def network_blocks(self) -> tuple[FeatureBlock, ...]:
        return self.recipe.network_blocks(self.preprocessor.blocks)

    def last_time(self, fold: int | None = None) -> float:
        """Returns the latest standardised time that a fold is predicted from, or that there is."""
        if (times := self.preprocessor.times(self.train.features)) is None:
            return 0.0
        return float(np.max(times if fold is None else times[self.folds.training(fold)]))

    @functools.cached_property
    def pretrained_network(self) -> PretrainedNetwork | None:
        """The network to fine-tune, if the recipe has one."""
        outputs = self.target.output_size
        return self.recipe.pretrained_network(self.preprocessor, self.train, outputs)

    @functools.cached_property
    def summary(self) -> DataSummary:
        blocks, symmetries = self.network_blocks, Symmetries()
        if blocks[0].source == PIXELS:
            strata = self.target.strata(self.train.labels)
            images = self.train.features[blocks[0].name]
            symmetries = find_symmetries(images, strata, self.train.groups)
        return DataSummary(
            name=self.source.name,
            classes=self.target.output_size,
            examples=len(self.train),
            shape=concatenated_shape([block.shape for block in blocks]),
            folds=self.folds.count,
            blocks=self.preprocessor.blocks,
            symmetries=symmetries,
            target=self.target.kind,
            is_imbalanced=self.target.is_imbalanced(self.train.labels),
            ranks=tuple(self.target.ranks),
        )
