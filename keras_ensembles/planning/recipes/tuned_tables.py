"""The `tuned` recipe for tables: small networks, kernel probes, and linear probes of the rest.

The recipes for images use its encoders and probes for the columns beside an image.
"""

import functools
from collections.abc import Sequence

import pandas as pd

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.examples import Examples
from keras_ensembles.data.inputs.kinds import inputs_for_encoder
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.recordings.encoder import RECORDING
from keras_ensembles.encoders.recordings.signals import SignalEncoder
from keras_ensembles.encoders.recordings.sounds import SoundEncoder
from keras_ensembles.encoders.tabular.encoder import BINS, COLUMNS, SEASON, STATIONARY, TREND
from keras_ensembles.encoders.tabular.fitting import fit_tabular_encoder
from keras_ensembles.encoders.text.encoder import NGRAMS, SENTENCES, TextEncoder
from keras_ensembles.members.probes.hurdle import Hurdle
from keras_ensembles.members.probes.kernel import KernelRidge
from keras_ensembles.members.probes.linear import Linear
from keras_ensembles.members.probes.ordinal import Ordinal
from keras_ensembles.members.probes.probe import Probe
from keras_ensembles.members.probes.residual import Residual
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.trees import Trees
from keras_ensembles.planning.recipes.ensemble_recipe import BaselineFeatures, EnsembleRecipe

_MIN_CLASSES_FOR_LOGISTIC = 6
_NGRAM_WEIGHT = 0.5
_BATCH_SIZE = 64
# On a few dozen rows, a member that beats the linear model of the ranks does so mostly by chance.
_ORDINAL_PRIOR = 25


class TunedTables(EnsembleRecipe):
    has_networks = True
    probe_recipe = Recipe(epochs=1, class_weighting=False)
    folds_ignore_row_order = True
    uses_order = True

    def other_encoders(
        self, rows: pd.DataFrame, dataset: Dataset, settings: Settings
    ) -> tuple[Encoder, ...]:
        return fit_table_encoders(rows, dataset, settings)

    def network_blocks(self, blocks: Sequence[FeatureBlock]) -> tuple[FeatureBlock, ...]:
        return tuple(block for block in blocks if block.source not in (SEASON, STATIONARY))

    def networks(self, data: DataSummary) -> tuple[tuple[str, ...], int]:
        return ("mlp-2-128",), max(data.folds, 5)

    def network_recipe(
        self, model: ModelName | None, data: DataSummary, epochs: int | None
    ) -> Recipe:
        # A network gets 100 epochs, but from 150 to 1,200 steps, and never under 15 epochs.
        epochs = max(100, data.epochs_for(150, _BATCH_SIZE))
        epochs = max(min(epochs, data.epochs_for(1200, _BATCH_SIZE)), 15)
        return Recipe(
            epochs * _resolution(data),
            batch_size=_BATCH_SIZE,
            optimizer="adam",
            learning_rate=3e-3,
            weight_decay=1e-4 + 1 / data.examples_per_network,
            rate_schedule="cosine",
            label_smoothing=0.1,
            dropout=0.25 if _resolution(data) == 1 else 0.05,
            class_weighting=False,
        )

    def probes(self, data: DataSummary) -> dict[str, Probe]:
        return table_probes(data)

    def baseline_features(self, examples: Examples) -> BaselineFeatures | None:
        if not set(examples.features) <= {COLUMNS, BINS, TREND, SEASON, STATIONARY}:
            return None
        return BaselineFeatures(examples.features[COLUMNS], allows_full_forest=True)


def fit_table_encoders(
    rows: pd.DataFrame, dataset: Dataset, settings: Settings
) -> tuple[Encoder, ...]:
    """Returns the encoders of all the inputs that are not images."""
    encoders: list[Encoder] = []
    if names := inputs_for_encoder(dataset.schema, "tabular"):
        # Without a limit, outliers would dominate a small table. The bins let a network react to
        # thresholds, as a tree does.
        check_outliers = not dataset.published
        encoders.append(
            fit_tabular_encoder(
                rows[names], check_outliers=check_outliers, soft_limit=3.0, bins=8, robust=True
            )
        )
    if names := inputs_for_encoder(dataset.schema, "text"):
        encoders.append(TextEncoder.fit(rows[names], settings))
    for recording in (SoundEncoder, SignalEncoder):
        encoders += [recording.fit(rows[x], settings) for x in dataset.schema.names(recording.kind)]
    return tuple(encoders)


def table_probes(data: DataSummary) -> dict[str, Probe]:
    """Returns the probes on the blocks of `fit_table_encoders`."""
    probes = _recording_probes(data)
    if columns := data.blocks_from(COLUMNS):
        kernel = functools.partial(KernelRidge, resolution=_resolution(data))
        probes["Laplace kernel"] = kernel(columns, "laplace", "plain")
        probes["Gaussian kernel"] = kernel(columns, "gaussian", "plain")
        probes["learned kernel"] = kernel(columns, "laplace", "learned")
        probes["forest kernel"] = kernel(data.blocks_from(COLUMNS, BINS), "laplace", "forest")
        if data.is_imbalanced and data.target == "class":
            probes["trees"] = Trees(columns)
        elif data.is_imbalanced:
            probes["hurdle"] = Hurdle(columns)
        if data.ranks:
            probes["ordinal, linear"] = Ordinal.of(Ridge(columns), data.ranks, _ORDINAL_PRIOR)
            probes["ordinal, kernel"] = Ordinal.of(kernel(columns, "laplace", "plain"), data.ranks)
    if trend := data.blocks_from(TREND):
        # A kernel falls back to the mean beyond its data, whereas a linear model extrapolates. With
        # under a year of data the seasons would be mistaken for a trend, so one probe omits them.
        stationary = data.blocks_from(STATIONARY)
        probes["linear trend"] = Ridge((*trend, *stationary, *text_blocks(data)))
        if season := data.blocks_from(SEASON):
            probes["linear trend and seasons"] = Ridge((*trend, *season, *stationary))
        if stationary:
            probes["kernel without time"] = kernel(stationary, "laplace", "learned")

    def linear(blocks: tuple[FeatureBlock, ...]) -> Linear:
        weights = tuple(_NGRAM_WEIGHT if block.source == NGRAMS else 1.0 for block in blocks)
        logistic = data.target == "class" and data.classes >= _MIN_CLASSES_FOR_LOGISTIC
        return Linear(blocks, weights, logistic)

    if ngrams := data.blocks_from(NGRAMS):
        probes["n-grams"] = linear(ngrams)
        if sentences := data.blocks_from(SENTENCES):
            probes["sentences"] = linear(sentences)
            probes["sentence kernel"] = KernelRidge(sentences, "laplace", "plain")
        if data.ranks:
            probes["ordinal, text"] = Ordinal.of(Ridge(text_blocks(data)), data.ranks)
        if columns or sentences:
            probes["all together"] = linear(data.blocks_from(COLUMNS, BINS, SENTENCES, NGRAMS))
    return probes


def _recording_probes(data: DataSummary) -> dict[str, Probe]:
    """Returns a probe for each block of the sounds and signals, and some for all of them."""
    blocks, probe = data.blocks_from(RECORDING), Residual if data.target == "anomaly" else Ridge
    has_one_input = len({block.inputs for block in blocks}) == 1
    probes: dict[str, Probe] = {
        x.name.removeprefix(f"{x.inputs[0]}: " * has_one_input): probe((x,)) for x in blocks
    }
    if len(blocks) > 1 and probe is Ridge:
        probes["all features"] = Ridge(blocks)
    if blocks and data.target == "class" and data.classes == 2:
        # A short event shows in a few of the spectrum's maxima, which a ridge drowns in the rest.
        probes["trees on the spectrum"] = Trees(tuple({x.inputs: x for x in blocks}.values()))
    if blocks and data.ranks:
        probes["ordinal, recordings"] = Ordinal.of(Ridge(blocks), data.ranks)
    if blocks and (others := (*data.blocks_from(COLUMNS, BINS), *text_blocks(data))):
        probes["recordings and columns"] = Ridge((*blocks, *others))
    return probes


def text_blocks(data: DataSummary) -> tuple[FeatureBlock, ...]:
    """Returns the sentence embeddings or, without a sentence encoder, the n-grams."""
    return data.blocks_from(SENTENCES) or data.blocks_from(NGRAMS)


def _resolution(data: DataSummary) -> int:
    """Regression gets a finer fit, since a number must be matched while a class need only win."""
    return 2 if data.target == "number" else 1
