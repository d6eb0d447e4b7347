"""A run while it is being planned. Each step takes a draft, and returns another."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd

from keras_ensembles.config.plan import Decision, Plan
from keras_ensembles.config.settings import ProgressCallback, Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples, Features
from keras_ensembles.data.splitting import Folds
from keras_ensembles.data.tables.schema_inference import declared_kinds
from keras_ensembles.data.tables.table_files import column_key
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.engine.function import Function
from keras_ensembles.planning.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.targets.target import Target


@dataclasses.dataclass(frozen=True, eq=False)
class Draft:
    """The data of a run, and all that has been decided about it so far.

    Attributes:
        settings: The user's settings, with the recipe and any stored decisions filled in.
        plan: The decisions.
        recipe: The run's recipe.
        dataset: The data set, with only the inputs and examples in use, and the target's labels.
        target: The fitted, uncalibrated target.
        rows: The inputs of the training examples.
        earlier: The config of the run that is resumed, if there is one.
        progress: A progress callback.
        preprocessor: The encoders that have been fitted.
        features: The blocks of the training examples that have been computed.
        folds: The outer folds, with the groups.
        duplicates: What was found of duplicates, in words.
        leakage: A warning for each likely leak of the labels.
        compiled: The functions of a parent run's backbones, by each backbone's identity.
    """

    settings: Settings
    plan: Plan
    recipe: EnsembleRecipe
    dataset: Dataset
    target: Target
    rows: pd.DataFrame
    earlier: RunConfig | None
    progress: ProgressCallback
    preprocessor: Preprocessor = Preprocessor(())
    features: Features = dataclasses.field(default_factory=dict)
    folds: Folds = Folds(0, np.empty(0, int), np.empty(0, int))
    duplicates: tuple[str, ...] = ()
    leakage: tuple[str, ...] = ()
    compiled: Mapping[str, Function] = dataclasses.field(default_factory=dict)

    @property
    def strata(self) -> np.ndarray:
        return self.target.strata(self.dataset.train.labels)

    @property
    def labels(self) -> Examples:
        """The training examples without any features."""
        train = self.dataset.train
        return Examples({}, train.labels, None, self.folds.groups, train.weights)

    @property
    def optional_inputs(self) -> list[str]:
        """The inputs that must earn their place. One that the user named in a flag always stays."""
        declared = set(map(column_key, declared_kinds(self.settings)))
        names = self.recipe.optional_inputs(self.dataset.schema)
        return [name for name in names if column_key(name) not in declared]

    def with_decisions(self, **decisions: Decision[object] | None) -> Self:
        return dataclasses.replace(self, plan=self.plan.with_decisions(**decisions))

    def without_inputs(self, reasons: dict[str, str]) -> Self:
        """Leaves out the inputs that are named in `reasons`, before they have encoders."""
        dataset, rows = self.dataset.without_inputs(reasons), self.rows.drop(columns=list(reasons))
        return dataclasses.replace(self, dataset=dataset, rows=rows)
