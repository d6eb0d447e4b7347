"""Finds near-duplicates within a class that are mirrored, rotated or cropped versions of an image.

Coarse thumbnails select the candidates. A pair counts if, after the best affine alignment, both
their colours and their fine detail agree.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from keras_ensembles.data.images.duplicates import connected_groups
from keras_ensembles.data.images.resizing import resize_images

# Candidates are found on thumbnails of the coarse size, and aligned at the fine size.
_COARSE_SIZE = 8
_FINE_SIZE = 48
# These are the offsets of the four pixels around a point, in a flattened image.
_CORNERS = np.array([[0], [1], [_FINE_SIZE], [_FINE_SIZE + 1]])
# Smaller images are only checked for exact flips and right-angle rotations.
_MIN_IMAGE_SIZE = 24
# The search for an image's duplicates stops after this many candidates have failed.
_MAX_MISSES = 3
# A pair needs these correlations to be a candidate, to be aligned further, and finally to count.
_MIN_CANDIDATE_CORRELATION = 0.7
_MIN_ALIGNED_CORRELATION = 0.88
_MIN_COLOUR_CORRELATION = 0.95
_MIN_DETAIL_CORRELATION = 0.8
# The mismatch of the detail must also be under this share of that after each of these shifts.
_MAX_MISMATCH_RATIO = 0.5
_SHIFTS = [(y, x) for y in range(-3, 4) for x in range(-3, 4) if max(abs(y), abs(x)) == 3]
# At most this many pairs of thumbnails are compared, so a very large class gets fewer transforms.
_MAX_COMPARISONS = 4e8
# A group that is larger than this, and than a third of its class, is a common pattern instead.
_MAX_GROUP_SIZE = 8
# Labelling services name the augmented versions of a photo like this: photo_jpg.rf.HASH.jpg.
_EXPORTED_NAME = re.compile(r"([^/\\]+)\.rf\.[0-9a-f]{8,}\.\w+$")


def augmented_duplicates(
    images: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """Returns the pairs of row indices that show the same image, as `[pair, 2]`."""
    first_rows: dict[tuple[object, int], int] = {}
    pairs = []
    for row, (image, name, label) in enumerate(zip(images, names, labels, strict=True)):
        orientations = (np.rot90(x, k).tobytes() for x in (image, image[::-1]) for k in range(4))
        keys = [min(map(hash, orientations)), *_EXPORTED_NAME.findall(name)]
        pairs += [(row, first_rows.setdefault((key, label), row)) for key in keys]
    if min(images.shape[1:3]) < _MIN_IMAGE_SIZE:
        return np.array(pairs)
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        class_pairs = np.array(list(_duplicates_in_class(images[rows])), int).reshape(-1, 2)
        groups = connected_groups(class_pairs, len(rows))
        group_sizes = np.bincount(groups)[groups]
        is_small = group_sizes[class_pairs[:, 0]] <= max(_MAX_GROUP_SIZE, len(rows) / 3)
        pairs += rows[class_pairs[is_small]].tolist()
    return np.array(pairs)


@functools.cache
def _candidate_transforms() -> np.ndarray:
    """Returns the affine transforms to try, from a duplicate's coordinates to the original's.

    Both coordinates run from -1 to 1. The transforms combine small rotations and crops with the
    eight flips and right-angle rotations.
    """
    from scipy import linalg

    windows = [(1.0, 0.0, 0.0, 0.0), *((1.0, angle, 0.0, 0.0) for angle in (-0.4, -0.2, 0.2, 0.4))]
    for size in (0.87, 0.75, 0.63):
        offsets = itertools.product((0, size - 1, 1 - size), repeat=2)
        windows += [(size, 0.0, y, x) for y, x in offsets]
    orientations = [
        np.diag(signs) @ np.eye(2)[::step]
        for signs in itertools.product((1, -1), repeat=2)
        for step in (1, -1)
    ]
    return np.array([
        np.column_stack([size * linalg.expm([[0, -angle], [angle, 0]]) @ orientation, (y, x)])
        for size, angle, y, x in windows
        for orientation in orientations
    ])  # fmt: skip


def _duplicates_in_class(images: np.ndarray) -> Iterator[tuple[int, int]]:
    """Yields the pairs of near-duplicates among the images of one class."""
    from scipy import ndimage

    transforms = _candidate_transforms()[: int(_MAX_COMPARISONS / len(images) ** 2)]
    if not len(transforms) or len(images) < 2:
        return
    fine = resize_images(images, (_FINE_SIZE, _FINE_SIZE, images.shape[-1])).astype(np.float32)
    blurred = ndimage.gaussian_filter(fine.mean(axis=-1), (0, 3, 3)).reshape(len(fine), -1)
    nearest = [
        np.rint(_coordinates(transform, _COARSE_SIZE)).clip(0, _FINE_SIZE - 1).astype(int)
        for transform in transforms
    ]
    pixel_indices = np.array([y * _FINE_SIZE + x for y, x in nearest])
    thumbnails = _normalise(blurred[:, pixel_indices[0]])
    groups = np.arange(len(fine))
    for row, image in enumerate(fine):
        correlations = _normalise(blurred[row, pixel_indices]) @ thumbnails.T
        best = correlations.max(axis=0)
        misses = 0
        for other in np.argsort(-best):
            if misses == _MAX_MISSES or best[other] < _MIN_CANDIDATE_CORRELATION:
                break
            if groups[other] == groups[row]:
                continue
            if _is_duplicate(image, fine[other], transforms[correlations[:, other].argmax()]):
                groups[groups == groups[other]] = groups[row]
                yield row, other
            else:
                misses += 1


def _is_duplicate(original: np.ndarray, candidate: np.ndarray, transform: np.ndarray) -> bool:
    """Returns whether the two images agree once they are aligned.

    It refines `transform` by Gauss–Newton steps, from coarse to fine.
    """
    greys = np.stack([original, candidate]) @ np.full(original.shape[-1], 1 / original.shape[-1])
    for size, blur in ((12, 2.5), (24, 1.0)):
        source, target = _blur_matrix(blur) @ greys @ _blur_matrix(blur).T
        planes = np.stack([source, *np.gradient(source, 2 / _FINE_SIZE)])
        grid = _grid(size)
        target = _sample(target, _coordinates(np.eye(2, 3), size))
        for _ in range(6):
            coordinates = _coordinates(transform, size)
            inside, sampled = _inside(coordinates), _sample(planes, coordinates)
            design = np.vstack([sampled[1] * grid, sampled[2] * grid, -target, grid[2]]) * inside
            step = np.linalg.lstsq(design @ design.T, design @ -sampled[0], rcond=1e-8)[0]
            transform = transform + step[:6].reshape(2, 3)
        if _correlation(sampled[0, inside], target[inside]) < _MIN_ALIGNED_CORRELATION:
            return False
    coordinates = _coordinates(transform, _FINE_SIZE)
    inside = _inside(coordinates).reshape(_FINE_SIZE, _FINE_SIZE)
    aligned = _sample(np.moveaxis(original, -1, 0), coordinates).T.reshape(candidate.shape)
    blurring = _blur_matrix(1.5)
    details = [x - blurring @ x @ blurring.T for x in (aligned.mean(axis=-1), greys[1])]
    return bool(
        inside.mean() > 0.5
        and 0.3 < abs(np.linalg.det(transform[:, :2])) < 3
        and _correlation(aligned[inside], candidate[inside]) > _MIN_COLOUR_CORRELATION
        and _details_match(details[0], details[1], inside)
    )


def _details_match(first: np.ndarray, second: np.ndarray, inside: np.ndarray) -> bool:
    """Returns whether the fine detail agrees, and agrees clearly better than after any shift.

    Two products of one kind share their stripes, bars and edges, but those still match when one
    image slides along them.
    """
    correlation = _correlation(first[inside], second[inside])
    if correlation <= _MIN_DETAIL_CORRELATION:
        return False
    shifted = (np.roll(first, shift, axis=(0, 1)) for shift in _SHIFTS)
    best_shifted = max(_correlation(image[inside], second[inside]) for image in shifted)
    return 1 - correlation < _MAX_MISMATCH_RATIO * (1 - best_shifted)


@functools.cache
def _grid(size: int) -> np.ndarray:
    """Returns the homogeneous coordinates of a square grid's pixel centres, from -1 to 1."""
    return np.vstack(
        [(np.mgrid[:size, :size].reshape(2, -1) + 0.5) * 2 / size - 1, np.ones(size**2)]
    )


def _coordinates(transform: np.ndarray, size: int) -> np.ndarray:
    """Returns the pixel coordinates, at the fine size, that `transform` maps a grid to."""
    return np.asarray((transform @ _grid(size) + 1) * _FINE_SIZE / 2 - 0.5)


def _inside(coordinates: np.ndarray) -> np.ndarray:
    """Returns which coordinates are clear of the border, where a rotated image has its padding."""
    return np.asarray(((coordinates > 2) & (coordinates < _FINE_SIZE - 3)).all(axis=0))


def _sample(planes: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Samples `[..., row, column]` by bilinear interpolation, and returns `[..., point]`."""
    clipped = np.minimum(np.maximum(coordinates, 0), _FINE_SIZE - 1.000001)
    low = clipped.astype(int)
    down, right = clipped - low
    indices = low[0] * _FINE_SIZE + low[1] + _CORNERS
    corners = planes.reshape(*planes.shape[:-2], -1).take(indices, axis=-1)
    rows = corners[..., :2, :] + down * (corners[..., 2:, :] - corners[..., :2, :])
    return np.asarray(rows[..., 0, :] + right * (rows[..., 1, :] - rows[..., 0, :]))


@functools.cache
def _blur_matrix(deviation: float) -> np.ndarray:
    """Returns a Gaussian blur along one axis. On images this small, a product is the quickest."""
    from scipy import ndimage

    return np.asarray(ndimage.gaussian_filter1d(np.eye(_FINE_SIZE), deviation, axis=0))


def _normalise(rows: np.ndarray) -> np.ndarray:
    """Centres the rows and scales them to unit length, so that dot products are correlations."""
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-3))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(_normalise(first.ravel()) @ _normalise(second.ravel())) if first.size else 0.0
