"""Fits the centres of good patches, and gives each training image its out-of-fold patch features.

An image is always close to centres that it had a part in. So each training image is measured
against centres that were fitted without it and without the other images of its group.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator

import numpy as np
from sklearn.metrics import roc_auc_score

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.encoders.backbones.frozen_backbone import BATCH_SIZE, FrozenBackbone
from keras_ensembles.encoders.backbones.patch_features import (
    PatchTokens,
    fit_centres,
    highest_distances,
    patch_distances,
    patch_features,
    with_patch_layers,
)
from keras_ensembles.engine.onnx_runtime import map_in_parallel
from keras_ensembles.selection.comparison import sampled_rows

MIN_GOOD_IMAGES = 5
_SAMPLE_SIZE = 300  # The centres come from this many images, whose tokens take 270 MB.
_FOLDS = 5
_MAX_CANDIDATES = 12  # The good class is looked for among this many, the largest first.
_NORMAL_QUANTILE = 0.95


@dataclasses.dataclass(eq=False)
class PatchFit:
    """Works on a sample first, so that a trial costs little however many images there are.

    Attributes:
        backbone: DINOv2, without patch layers.
        read: Takes ascending rows, and returns their images at the backbone's input size.
        strata: The class, or another stratum, of each training image.
        groups: The group of each.
        seed: The seed of the sample and of the centres.
        progress: A progress callback.
    """

    backbone: FrozenBackbone
    read: Callable[[np.ndarray], np.ndarray]
    strata: np.ndarray
    groups: np.ndarray
    seed: int
    progress: ProgressCallback

    def __post_init__(self) -> None:
        self.sample = sampled_rows(self.strata, _SAMPLE_SIZE, self.seed)
        pooled, tokens = zip(*self._batches(self.sample), strict=True)
        self._pooled = np.vstack(pooled)
        self._tokens = PatchTokens(*map(np.concatenate, zip(*tokens, strict=True)))
        self._strata, self._groups = self.strata[self.sample], self.groups[self.sample]
        self._fold_of = Splitter(_FOLDS, self.seed).assign(self._strata, self._groups)

    @functools.cached_property
    def reference(self) -> int | None:
        """The stratum of the good images, or None if no stratum has enough distinct images.

        It is the one from which the other images are the furthest.
        """
        sizes = {x: len(set(self._groups[self._strata == x])) for x in np.unique(self._strata)}
        largest = sorted(sizes, key=lambda stratum: -sizes[stratum])[:_MAX_CANDIDATES]
        candidates = [int(stratum) for stratum in largest if sizes[stratum] >= MIN_GOOD_IMAGES]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def separation(stratum: int) -> float:
            scores = np.empty(len(self.sample))
            for fold in np.unique(self._fold_of):
                centres, rows = self._centres(stratum, fold, 64, 4000), self._fold_of == fold
                distances = patch_distances(self._tokens.compared[rows], centres)
                scores[rows] = highest_distances(distances).mean(axis=1)
            return float(roc_auc_score(self._strata != stratum, scores))

        return max(candidates, key=separation)

    @functools.cached_property
    def sample_features(self) -> np.ndarray:
        """The outputs of the backbone with patch layers, side by side, for the rows in `sample`."""
        return np.hstack([self._pooled, self._out_of_fold(self._tokens, self._fold_of)])

    def all_features(self) -> np.ndarray:
        """Returns the same as `sample_features`, for every training image."""
        rest = np.setdiff1d(np.arange(len(self.strata)), self.sample)
        # Any fold's centres will do for an image whose group is not in the sample.
        fold_of_group = dict(zip(self._groups, self._fold_of, strict=True))
        folds = (fold_of_group.get(group, self._fold_of[0]) for group in self.groups[rest])
        values = [self.sample_features]
        for pooled, tokens in self._batches(rest):
            patches = self._out_of_fold(tokens, np.fromiter(folds, int, len(pooled)))
            values.append(np.hstack([pooled, patches]))
        return np.asarray(np.vstack(values)[np.argsort(np.append(self.sample, rest))])

    def fitted_backbone(self) -> FrozenBackbone:
        """Returns the backbone with patch layers, whose centres come from every fold."""
        assert self.reference is not None
        distances = self.sample_features[self._strata == self.reference]
        first_column = self._pooled.shape[1] + self._tokens.described.shape[-1] + 1
        normal_score = np.quantile(distances[:, first_column:].mean(axis=1), _NORMAL_QUANTILE)
        return with_patch_layers(self.backbone, self._centres(self.reference), float(normal_score))

    @functools.cached_property
    def _centres_by_fold(self) -> dict[int, np.ndarray]:
        assert self.reference is not None
        return {fold: self._centres(self.reference, fold) for fold in np.unique(self._fold_of)}

    def _centres(self, stratum: int, held_out_fold: int = -1, *sizes: int) -> np.ndarray:
        rows = (self._strata == stratum) & (self._fold_of != held_out_fold)
        return fit_centres(self._tokens.compared[rows], self._groups[rows], self.seed, *sizes)

    def _out_of_fold(self, tokens: PatchTokens, folds: np.ndarray) -> np.ndarray:
        by_fold = [
            patch_features(tokens.take(folds == fold), self._centres_by_fold[fold])
            for fold in np.unique(folds)
        ]
        return np.asarray(np.vstack(by_fold)[np.argsort(np.argsort(folds, kind="stable"))])

    def _batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, PatchTokens]]:
        """Yields the pooled features and the patch tokens of a few images at a time."""

        def compute(start: int) -> tuple[np.ndarray, PatchTokens]:
            images = self.read(rows[start : start + BATCH_SIZE])
            pooled, maps, _ = self.backbone.activations(images)
            return pooled, PatchTokens.from_maps(maps)

        starts = range(0, len(rows), BATCH_SIZE)
        for start, batch in zip(starts, map_in_parallel(compute, starts), strict=True):
            self.progress(start / len(rows), f"{start}/{len(rows)} images, patch by patch")
            yield batch
