"""`tuned` for tables: small networks and kernels, and linear models of text."""

import functools
from typing import Any

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.data.schema import TEXT
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.text.encoder import Texts
from keras_ensembles.ensemble.recipes.ensemble_recipe import EnsembleRecipe
from keras_ensembles.members.probes.kernel import Kernel
from keras_ensembles.members.probes.linear import Linear
from keras_ensembles.members.probes.probe import Probe

_LOGISTIC_FROM_CLASSES = 6


class TunedTables(EnsembleRecipe):
    has_networks, solving = True, Recipe(epochs=1, class_weighting=False)

    def encoder(self, raw: Any, dataset: Dataset, settings: Settings) -> Encoder:
        # Outliers would dominate a small table without a limit, in standard deviations. Ramps let
        # a network react to thresholds, as a tree does.
        fit = functools.partial(Columns.fit, soft_limit=3.0, ramps=8, rich=True)
        if not (texts := list(dataset.schema.names(TEXT))):
            return fit(raw, dataset, settings)
        others = raw.drop(columns=texts)
        return Texts.fit(
            raw[texts], None if others.empty else fit(others, dataset, settings), settings
        )

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        return ("mlp-2-128",), max(data.folds, 5)

    def training(self, model: ModelName | None, data: DataSummary, epochs: int | None) -> Recipe:
        own = max(min(max(100, data.epochs_of(150, 64)), data.epochs_of(1200, 64)), 15)
        return Recipe(
            own * _fineness(data),
            batch_size=64,
            optimizer="adam",
            learning_rate=3e-3,
            weight_decay=1e-4 + 1 / data.seen,
            rate_schedule="cosine",
            label_smoothing=0.1,
            dropout=0.25 if _fineness(data) == 1 else 0.05,
            class_weighting=False,
        )

    def solved(self, data: DataSummary) -> dict[str, Probe]:
        parts = {part.source: part for part in data.parts}
        found: dict[str, Probe] = {}
        if columns := parts.get("columns"):
            kernel = functools.partial(Kernel, fineness=_fineness(data))
            found |= {
                "Laplace kernel": kernel("laplace", "plain", columns.stop),
                "Gaussian kernel": kernel("gaussian", "plain", columns.stop),
                "learned kernel": kernel("laplace", "learned", columns.stop),
                "forest kernel": kernel("laplace", "forest", parts["ramps"].stop),
            }
        if "n-grams" not in parts:
            return found
        logistic = data.target == "class" and data.classes >= _LOGISTIC_FROM_CLASSES
        own = {
            x.source: (x.start, x.stop, 0.5 if x.source == "n-grams" else 1.0) for x in data.parts
        }
        found |= {
            name: Linear((own[name],), logistic) for name in ("n-grams", "sentences") if name in own
        }
        if sentences := parts.get("sentences"):
            found["sentence kernel"] = Kernel("laplace", "plain", sentences.stop, sentences.start)
        if len(own) > 1:
            found["all together"] = Linear(tuple(own.values()), logistic)
        return found


def _fineness(data: DataSummary) -> int:
    """A number must be met closely, where a class need only win."""
    return 2 if data.target == "number" else 1
