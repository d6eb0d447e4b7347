"""Fits the detectors of good patches, and gives each training image its out-of-fold patch features.

An image is always close to patches that it had a part in. So each training image is measured by
detectors that were fitted without it and without the other images of its group.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import take_rows
from keras_ensembles.data.splitting import Splitter
from keras_ensembles.encoders.backbones.frozen_backbone import FrozenBackbone
from keras_ensembles.encoders.backbones.patch_detectors import Detector, NearestCentre
from keras_ensembles.encoders.backbones.patch_features import (
    DEEP,
    LAST,
    POOLED,
    TILES,
    Mixture,
    PatchNetwork,
    top_count,
)
from keras_ensembles.encoders.backbones.patch_layout import PATCH_PIXELS
from keras_ensembles.engine.onnx_runtime import map_in_parallel
from keras_ensembles.selection.comparison import sampled_rows
from keras_ensembles.selection.planted_defects import with_planted_defect

Tokens = dict[str, np.ndarray]

MIN_GOOD_IMAGES = 5
# The detectors come from a sample within these two limits. Its tokens take up to 800 MB.
_SAMPLE_SIZE, _SAMPLE_PATCHES = 300, 800_000
_FOLDS = 5
_MAX_CANDIDATES = 12  # The good class is looked for among this many, the largest first.
_NORMAL_QUANTILE = 0.9
_MAX_PLANTED, _GOOD_IMAGES_PER_PLANTED = 18, 4
# With this many real defects, they count as much as the planted ones. More sharpen the weights.
_REAL_DEFECTS, _MAX_SHARPNESS = 4, 4


@dataclasses.dataclass(eq=False)
class PatchFit:
    """Works on a sample first, so that a trial costs little however many images there are.

    Attributes:
        network: DINOv2 at the run's resolution.
        read: Takes ascending rows, and returns their images at that resolution.
        strata: The class, or another stratum, of each training image.
        groups: The group of each.
        seed: The seed of the sample and of the detectors.
        progress: A progress callback.
        good: The stratum of the good images, if it is known.
    """

    network: PatchNetwork
    read: Callable[[np.ndarray], np.ndarray]
    strata: np.ndarray
    groups: np.ndarray
    seed: int
    progress: ProgressCallback
    good: int | None = None

    def __post_init__(self) -> None:
        size = min(_SAMPLE_SIZE, _SAMPLE_PATCHES // math.prod(self.network.layout.grid))
        self.sample = sampled_rows(self.strata, size, self.seed)
        self._tokens = _joined(list(self._batches(self.sample, self.read)))
        self._strata, self._groups = self.strata[self.sample], self.groups[self.sample]
        self._fold_of = Splitter(_FOLDS, self.seed).assign(self._strata, self._groups)
        self._detectors = functools.cache(self._fit_detectors)
        self._mixture = functools.cache(self._fit_mixture)

    @functools.cached_property
    def reference(self) -> int | None:
        """The stratum of the good images, or None if no stratum has enough distinct images.

        Unless it is known, it is the one from which the other images are the furthest.
        """
        strata = np.unique(self._strata) if self.good is None else [self.good]
        sizes = {x: len(set(self._groups[self._strata == x])) for x in strata}
        largest = sorted(sizes, key=lambda stratum: -sizes[stratum])[:_MAX_CANDIDATES]
        candidates = [int(stratum) for stratum in largest if sizes[stratum] >= MIN_GOOD_IMAGES]
        if len(candidates) < 2:
            return next(iter(candidates), None)

        def separation(stratum: int) -> float:
            scores, tokens = np.empty(len(self.sample)), self._tokens[DEEP]
            for fold in np.unique(self._fold_of):
                good, rows = (
                    (self._strata == stratum) & (self._fold_of != fold),
                    self._fold_of == fold,
                )
                detector = NearestCentre.fit(tokens[good], self._groups[good], self.seed, 64, 4000)
                scores[rows] = _scores(detector.distances(tokens[rows]))
            return float(roc_auc_score(self._strata != stratum, scores))

        return max(candidates, key=separation)

    @functools.cached_property
    def sample_features(self) -> np.ndarray:
        """The outputs of the backbone with patch layers, side by side, for the rows in `sample`."""
        return self._features(self._tokens, self._sample_distances, self._fold_of)

    def all_features(self) -> np.ndarray:
        """Returns the same as `sample_features`, for every training image."""
        rest = np.setdiff1d(np.arange(len(self.strata)), self.sample)
        # Any fold's detectors will do for an image whose group is not in the sample.
        fold_of_group = dict(zip(self._groups, self._fold_of, strict=True))
        remaining = (fold_of_group.get(group, self._fold_of[0]) for group in self.groups[rest])
        values = [self.sample_features]
        for tokens in self._batches(rest, self.read):
            folds = np.fromiter(remaining, int, len(tokens[POOLED]))
            values.append(self._features(tokens, self._distances(tokens, folds), folds))
        return np.asarray(np.vstack(values)[np.argsort(np.append(self.sample, rest))])

    def fitted_backbone(self) -> FrozenBackbone:
        """Returns the backbone with patch layers, whose detectors come from every fold."""
        good = self._strata == self.reference
        distances = [x[good] for x in self._sample_distances]
        _, summary, _ = self.network.patch_blocks(
            distances, self._tokens[LAST][good], self._mixture(-1)
        )
        normal_score = float(np.quantile(summary[:, 1:].mean(axis=1), _NORMAL_QUANTILE))
        return self.network.with_patch_layers(self._detectors(-1), self._mixture(-1), normal_score)

    def _fit_detectors(self, held_out_fold: int) -> list[Detector]:
        rows = (self._strata == self.reference) & (self._fold_of != held_out_fold)
        return [
            kind.type.fit(self._tokens[kind.tokens][rows], self._groups[rows], self.seed)
            for kind in self.network.kinds
        ]

    def _fit_mixture(self, held_out_fold: int) -> Mixture:
        """Puts the detectors on one scale, and weights them by how well they find defects."""
        is_good, offsets, spreads, weights = self._strata == self.reference, [], [], []
        is_real = ~is_good & (self._fold_of != held_out_fold)
        real_share = is_real.sum() / (is_real.sum() + _REAL_DEFECTS)
        sharpness = min(1 + is_real.sum() / _REAL_DEFECTS, _MAX_SHARPNESS)
        is_whole = np.array([kind.tokens != TILES for kind in self.network.kinds])
        for distances, planted, whole in zip(
            self._sample_distances, self._planted_distances, is_whole, strict=True
        ):
            scores = _scores(distances) if whole else distances.max(axis=1)
            offsets.append(np.median(distances[is_good]))
            spreads.append(max(np.quantile(scores[is_good], _NORMAL_QUANTILE) - offsets[-1], 1e-6))
            auc = real_share * _auc(scores[is_real], scores[is_good])
            auc += (1 - real_share) * _auc(_scores(planted), scores[is_good])
            weights.append(max(2 * auc - 1, 0.1) ** sharpness)
        priors = np.array([kind.prior for kind in self.network.kinds])
        shares = np.where(is_whole, priors * weights / (priors * weights)[is_whole].sum(), priors)
        return Mixture(np.array(offsets), shares / spreads)

    @functools.cached_property
    def _sample_distances(self) -> list[np.ndarray]:
        return self._distances(self._tokens, self._fold_of)

    @functools.cached_property
    def _planted_distances(self) -> list[np.ndarray]:
        good = np.flatnonzero(self._strata == self.reference)
        count = min(math.ceil(len(good) / _GOOD_IMAGES_PER_PLANTED), _MAX_PLANTED)
        chosen = np.sort(np.random.RandomState(self.seed).permutation(good)[:count])
        unit = PATCH_PIXELS * self.network.layout.zoom

        def read(numbers: np.ndarray) -> np.ndarray:
            images = zip(self.read(self.sample[chosen[numbers]]), numbers, strict=True)
            return np.stack([with_planted_defect(x, unit, self.seed + at) for x, at in images])

        tokens = _joined(list(self._batches(np.arange(count), read)))
        return self._distances(tokens, self._fold_of[chosen])

    def _distances(self, tokens: Tokens, folds: np.ndarray) -> list[np.ndarray]:
        """Returns each detector's distances, as `[image, patch]`, from each image's own fold."""
        by_image = [
            self.network.distances(self._detectors(fold), take_rows(tokens, slice(row, row + 1)))
            for row, fold in enumerate(folds.tolist())
        ]
        return list(map(np.vstack, zip(*by_image, strict=True)))

    def _features(
        self, tokens: Tokens, distances: Sequence[np.ndarray], folds: np.ndarray
    ) -> np.ndarray:
        by_image = [
            self.network.patch_blocks(
                [x[[row]] for x in distances], tokens[LAST][[row]], self._mixture(fold)
            )
            for row, fold in enumerate(folds.tolist())
        ]
        return np.hstack([tokens[POOLED], np.block(by_image)], dtype=np.float32)

    def _batches(
        self, rows: np.ndarray, read: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[Tokens]:
        """Yields the pooled features and the tokens of a few images at a time."""
        size = self.network.backbone.batch_size
        starts = range(0, len(rows), size)
        batches = map_in_parallel(lambda x: self.network.tokens(read(rows[x : x + size])), starts)
        for start, batch in zip(starts, batches, strict=True):
            self.progress(start / len(rows), f"{start}/{len(rows)} images, patch by patch")
            yield batch


def _scores(distances: np.ndarray) -> np.ndarray:
    return np.asarray(np.sort(distances)[:, -top_count(distances.shape[1]) :].mean(axis=1))


def _auc(defective: np.ndarray, good: np.ndarray) -> float:
    return float(np.mean(defective[:, None] > good)) if len(defective) else 0.5


def _joined(batches: list[Tokens]) -> Tokens:
    """Empties the batches as it joins them, so that the tokens are not all held twice."""
    return {name: np.concatenate([x.pop(name) for x in batches]) for name in list(batches[0])}
