"""Finds duplicates of an image, even if they were recompressed or saved at another size."""

import numpy as np
from PIL import Image

_THUMBNAIL_SIZE = (16, 16)
# No thumbnail pixel of two duplicates differs by more than this many levels of 255.
_MAX_DIFFERENCE = 6
# The difference must also be small relative to the image's contrast, or all calm seas would match.
_MAX_RELATIVE_DIFFERENCE = 0.1
_NEIGHBOURS = 4
_MAX_SHARE_OF_GROUP = 0.2
_MIN_IMAGES_OF_CLASS = 3


def duplicate_groups(images: np.ndarray) -> np.ndarray:
    """Returns the index of the first duplicate of each uint8 image, which may be its own."""
    from scipy import spatial

    exact = _identical_groups(images)
    distinct = np.unique(exact)
    thumbnails = np.stack([_thumbnail(images[row]) for row in distinct])
    coarse = thumbnails.reshape(-1, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(-1, 16)
    _, neighbours = spatial.KDTree(coarse).query(
        coarse, _NEIGHBOURS, p=np.inf, distance_upper_bound=_MAX_DIFFERENCE / 2
    )
    pairs = []
    for index, candidates in enumerate(neighbours):
        for other in candidates[candidates < len(distinct)]:
            first, second = distinct[index], distinct[other]
            if index != other and _is_duplicate(
                images[first], images[second], thumbnails[[index, other]]
            ):
                pairs.append((first, second))
    return connected_groups(np.array([*pairs, *enumerate(exact)]), len(images))


def without_common_products(
    groups: np.ndarray, images: np.ndarray, strata: np.ndarray, train_size: int
) -> np.ndarray:
    """Splits any group that is one product under a fixed camera, so that only equal images stay.

    On an inspection line, all the images are as alike as duplicates are elsewhere. That shows as a
    group with much of the data set: of good images alone, or of several classes.
    """
    exact, has_one_class = _identical_groups(images), len(set(strata[:train_size])) == 1
    is_distinct, groups = exact == np.arange(len(images)), groups.copy()
    sizes = np.bincount(groups[is_distinct])
    for group in np.flatnonzero(sizes > max(_MAX_SHARE_OF_GROUP * is_distinct.sum(), 1)):
        by_class = np.bincount(strata[(groups == group) & is_distinct])
        if has_one_class or np.sum(by_class >= _MIN_IMAGES_OF_CLASS) > 1:
            groups[groups == group] = exact[groups == group]
    return groups


def _identical_groups(images: np.ndarray) -> np.ndarray:
    first_seen: dict[bytes, int] = {}
    return np.array([first_seen.setdefault(x.tobytes(), row) for row, x in enumerate(images)])


def connected_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """Returns the first row of each row's connected component, in the graph of `pairs`."""
    from scipy import sparse

    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, component = sparse.csgraph.connected_components(links, directed=False)
    return np.asarray(np.unique(component, return_index=True)[1][component])


def _thumbnail(image: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(image.mean(axis=-1, dtype=np.float32))
    return np.asarray(grey.resize(_THUMBNAIL_SIZE, Image.Resampling.BOX))


def _is_duplicate(first: np.ndarray, second: np.ndarray, thumbnails: np.ndarray) -> bool:
    difference = thumbnails[0] - thumbnails[1]
    colour_difference = first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))
    return bool(
        max(np.abs(difference).max(), 3 * np.abs(colour_difference).max()) <= _MAX_DIFFERENCE
        and np.sqrt(np.mean(difference**2)) < _MAX_RELATIVE_DIFFERENCE * thumbnails[0].std()
    )
