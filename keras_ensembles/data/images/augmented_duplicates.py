"""Finds mirrored, turned and cropped copies of one picture among those of its class.

Coarse thumbnails name the candidates. A pair counts once the best affine fit of one to the other
leaves their colours and their fine detail in agreement.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import linalg, ndimage

from keras_ensembles.data.images.duplicates import connected_groups
from keras_ensembles.data.images.resizing import resize_images

_COARSE, _FINE, _LEAST_SIDE = 8, 48, 24
_MISSES, _CANDIDATE_FROM, _WORTH_REFINING = 3, 0.7, 0.88
_COLOURS_FROM, _DETAIL_FROM = 0.95, 0.8  # Correlations.
_MOST_COMPARED = 4e8  # Pairs of thumbnails. A very large class is tried in fewer views.
_MOST_COPIES = 8  # More than this, and than a third of a class, are a pattern and no copies.
# As labelling services name them: photo_jpg.rf.HASH.jpg.
_EXPORTED = re.compile(r"([^/\\]+)\.rf\.[0-9a-f]{8,}\.\w+$")


def augmented_duplicates(
    images: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> np.ndarray:
    """Pairs of rows."""
    firsts: dict[tuple[Any, int], int] = {}
    pairs = []
    for row, (image, name, label) in enumerate(zip(images, names, labels, strict=True)):
        turns = (np.rot90(x, k).tobytes() for x in (image, image[::-1]) for k in range(4))
        keys = [min(map(hash, turns)), *_EXPORTED.findall(name)]
        pairs += [(row, firsts.setdefault((key, label), row)) for key in keys]
    for label in np.unique(labels) if min(images.shape[1:3]) >= _LEAST_SIDE else ():
        rows = np.flatnonzero(labels == label)
        found = np.array(list(_within_class(images[rows])), int).reshape(-1, 2)
        sizes = np.bincount(groups := connected_groups(found, len(rows)))[groups]
        pairs += rows[found[sizes[found[:, 0]] <= max(_MOST_COPIES, len(rows) / 3)]].tolist()
    return np.array(pairs)


@functools.cache
def _views() -> np.ndarray:
    """Affine maps from a copy's places to the original's, both from -1 to 1."""
    windows = [(1.0, 0.0, 0.0, 0.0), *((1.0, angle, 0.0, 0.0) for angle in (-0.4, -0.2, 0.2, 0.4))]
    for size in (0.87, 0.75, 0.63):
        places = itertools.product((0, size - 1, 1 - size), repeat=2)
        windows += [(size, 0.0, y, x) for y, x in places]
    turns = [
        np.diag(s) @ np.eye(2)[::o] for s in itertools.product((1, -1), repeat=2) for o in (1, -1)
    ]
    return np.array([
        np.column_stack([size * linalg.expm([[0, -angle], [angle, 0]]) @ turn, (y, x)])
        for size, angle, y, x in windows
        for turn in turns
    ])  # fmt: skip


def _within_class(images: np.ndarray) -> Iterator[tuple[int, int]]:
    views = _views()[: int(_MOST_COMPARED / len(images) ** 2)]
    if not len(views) or len(images) < 2:
        return
    fine = resize_images(images, (_FINE, _FINE, images.shape[-1])).astype(np.float32)
    blurred = ndimage.gaussian_filter(fine.mean(axis=-1), (0, 3, 3)).reshape(len(fine), -1)
    nearest = [np.rint(_places(view, _COARSE)).clip(0, _FINE - 1).astype(int) for view in views]
    cells = np.array([y * _FINE + x for y, x in nearest])
    plain, group_of = _unit(blurred[:, cells[0]]), np.arange(len(fine))
    for row, image in enumerate(fine):
        likeness = _unit(blurred[row, cells]) @ plain.T
        best, misses = likeness.max(axis=0), 0
        for other in np.argsort(-best):
            if misses == _MISSES or best[other] < _CANDIDATE_FROM:
                break
            if group_of[other] == group_of[row]:
                continue
            if _is_copy(image, fine[other], views[likeness[:, other].argmax()]):
                group_of[group_of == group_of[other]] = group_of[row]
                yield row, other
            else:
                misses += 1


def _is_copy(original: np.ndarray, copy: np.ndarray, view: np.ndarray) -> bool:
    """Refines the view by Gauss–Newton steps, from coarse to fine."""
    for side, blur in ((12, 2.5), (24, 1.0)):
        source, wanted = (ndimage.gaussian_filter(x.mean(axis=-1), blur) for x in (original, copy))
        slopes, grid = np.gradient(source), _grid(side)
        wanted = _at(wanted, _places(np.eye(2, 3), side))
        for _ in range(6):
            places = _places(view, side)
            inside = _inside(places)
            moves = [_at(slope, places) * axis * _FINE / 2 for slope in slopes for axis in grid]
            design = np.column_stack([*moves, -wanted, grid[2]])[inside]
            step = np.linalg.lstsq(design, -_at(source, places)[inside], rcond=1e-4)[0]
            view = view + step[:6].reshape(2, 3)
        if _correlation(_at(source, places)[inside], wanted[inside]) < _WORTH_REFINING:
            return False
    inside = _inside(places := _places(view, _FINE)).reshape(_FINE, _FINE)
    moved = np.stack([_at(band, places) for band in np.moveaxis(original, -1, 0)], -1).reshape(
        copy.shape
    )
    details = [
        (x - ndimage.gaussian_filter(x, (1.5, 1.5, 0))).mean(axis=-1)[inside] for x in (moved, copy)
    ]
    return bool(
        inside.mean() > 0.5
        and 0.3 < abs(np.linalg.det(view[:, :2])) < 3
        and _correlation(moved[inside], copy[inside]) > _COLOURS_FROM
        and _correlation(*details) > _DETAIL_FROM
    )


@functools.cache
def _grid(side: int) -> np.ndarray:
    return np.vstack(
        [(np.mgrid[:side, :side].reshape(2, -1) + 0.5) * 2 / side - 1, np.ones(side**2)]
    )


def _places(view: np.ndarray, side: int) -> np.ndarray:
    return np.asarray((view @ _grid(side) + 1) * _FINE / 2 - 0.5)


def _inside(places: np.ndarray) -> np.ndarray:
    """Away from the border, where a turned copy has its filling."""
    return np.asarray(((places > 2) & (places < _FINE - 3)).all(axis=0))


def _at(plane: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.asarray(ndimage.map_coordinates(plane, places, order=1, mode="nearest"))


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows - rows.mean(axis=-1, keepdims=True)
    return np.asarray(rows / (np.linalg.norm(rows, axis=-1, keepdims=True) + 1e-3))


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(_unit(first.ravel()) @ _unit(second.ravel())) if first.size else 0.0
