"""The base class of the named recipes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.plan import Plan, TimeLimitChoice
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.images.image_encoder import ImageEncoder
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.members.networks.pretrained_network import PretrainedNetwork
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.targets.target import Target


class BaselineFeatures(NamedTuple):
    """What the random forest learns from, and whether it can afford its full number of trees."""

    rows: np.ndarray
    allows_full_forest: bool


class EnsembleRecipe:
    """Decides a run's encoders and members, and how each member is trained.

    Attributes:
        has_networks: Whether it trains networks.
        probe_recipe: The hyperparameters of its probes, or None if it has none.
        max_examples: The largest number of training examples that it accepts.
        folds_ignore_row_order: Whether examples are assigned to folds by their content.
        detects_drift: Whether it validates forward in time by itself, where the data drift.
        uses_order: Whether it has members for ordered classes.
    """

    has_networks = False
    probe_recipe: Recipe | None = None
    max_examples = math.inf
    folds_ignore_row_order = False
    detects_drift = True
    uses_order = False

    # These methods choose the inputs and their encoders.

    def unsupported_inputs(self, schema: Schema, settings: Settings) -> dict[str, str]:
        """Returns the inputs that its members cannot use, each with the reason."""
        return {}

    def optional_inputs(self, schema: Schema) -> list[str]:
        """Returns the inputs that stay only if cross-validation shows that they help."""
        return []

    def image_size(self, settings: Settings, original_size: int) -> int | None:
        """Returns the size to read image files at, if the encoders need a particular one."""
        return None

    def image_encoder(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> ImageEncoder | None:
        """Returns the encoder of the images. Any backbones are added once they are chosen."""
        return None

    def other_encoders(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> tuple[Encoder, ...]:
        """Returns the encoders of the other inputs, fitted to the training rows."""
        return ()

    def decisions(self, dataset: Dataset, target: Target, settings: Settings) -> Plan:
        """Returns the decisions that only this recipe has."""
        return Plan()

    # These methods choose the members.

    def network_blocks(self, blocks: Sequence[FeatureBlock]) -> tuple[FeatureBlock, ...]:
        """Returns the blocks that each network takes."""
        return tuple(blocks)

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        """Returns the architectures that the networks take in turn, and the number of networks."""
        return (), 0

    def pretrained_network(
        self, preprocessor: Preprocessor, train: Examples, outputs: int
    ) -> PretrainedNetwork | None:
        """Returns the network that every network starts as, unless they start at random."""
        return None

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        """Returns how one network is trained. `model` is None for a user's own architecture."""
        return Recipe(epochs or 1)

    def probes(self, data: DataSummary) -> dict[str, Probe]:
        """Returns the probes, by the names that the summary shows."""
        return {}

    def settings_for_time_limit(self, data: DataSummary, core_seconds: float) -> TimeLimitChoice:
        """Returns the settings that suit a time limit better than the defaults do."""
        return {}

    def baseline_features(self, examples: Examples) -> BaselineFeatures | None:
        """Returns the input of the random forest baseline, or None if there is to be none."""
        return None
