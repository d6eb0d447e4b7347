"""What a named recipe decides for one kind of input. By default it has no members."""

import abc
import math
from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset, Examples
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.members.probes.probe import Probe


class EnsembleRecipe(abc.ABC):
    has_networks = False
    most_examples = math.inf
    solving: Recipe | None = None  # Of its members in closed form, if it has any.

    @abc.abstractmethod
    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder: ...

    def trimmed(
        self, encoder: Encoder, train: Examples, settings: Settings
    ) -> tuple[Encoder, Examples]:
        """Both, less any part that the training examples show to be of no use."""
        return encoder, train

    def image_side(self, settings: Settings) -> int | None:
        """The side to read image files at, if it matters."""
        return None

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        """The models that the networks take in turn, and how many there are."""
        return (), 0

    def training(self, model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
        """How one network is trained. A user's own has no name."""
        return Recipe(epochs or 1)

    def solved(self, data: DataSummary) -> dict[str, Probe]:
        """Each under the name that the summary shows."""
        return {}

    def under_time_limit(self, data: DataSummary, core_seconds: float) -> dict[str, Any]:
        """Settings that suit it better."""
        return {}
