"""Finds copies of one picture, also when one was compressed again or saved at another size."""

import numpy as np
from PIL import Image
from scipy import sparse, spatial

_THUMBNAIL = (16, 16)
_LARGEST_CHANGE = 6  # Levels of 255, in any one thumbnail pixel.
# The change must also be small beside the picture's own contrast, or all calm seas would match.
_SHARE_OF_CONTRAST = 0.1
_NEIGHBOURS = 4


def duplicate_groups(images: np.ndarray) -> np.ndarray:
    """For each uint8 image, the row of its first copy."""
    first_seen: dict[bytes, int] = {}
    exact = np.array([first_seen.setdefault(im.tobytes(), row) for row, im in enumerate(images)])
    distinct = np.unique(exact)
    thumbnails = np.stack([_thumbnail(images[row]) for row in distinct])
    coarse = thumbnails.reshape(-1, 4, 4, 4, 4).mean(axis=(2, 4)).reshape(-1, 16)
    _, neighbours = spatial.KDTree(coarse).query(
        coarse, _NEIGHBOURS, p=np.inf, distance_upper_bound=_LARGEST_CHANGE / 2
    )
    pairs = np.array(
        [
            (distinct[a], distinct[b])
            for a, row in enumerate(neighbours)
            for b in row[row < len(distinct)]
            if a != b and _same(images[distinct[a]], images[distinct[b]], thumbnails[[a, b]])
        ]
        + list(enumerate(exact))
    )
    return connected_groups(pairs, len(images))


def connected_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` rows, the first that a chain of `pairs` joins it to."""
    links = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    _, component = sparse.csgraph.connected_components(links, directed=False)
    return np.asarray(np.unique(component, return_index=True)[1][component])


def _thumbnail(image: np.ndarray) -> np.ndarray:
    grey = Image.fromarray(image.mean(axis=-1, dtype=np.float32))
    return np.asarray(grey.resize(_THUMBNAIL, Image.Resampling.BOX))


def _same(first: np.ndarray, second: np.ndarray, thumbnails: np.ndarray) -> bool:
    change = thumbnails[0] - thumbnails[1]
    tint = first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))
    return bool(
        max(np.abs(change).max(), 3 * np.abs(tint).max()) <= _LARGEST_CHANGE
        and np.sqrt(np.mean(change**2)) < _SHARE_OF_CONTRAST * thumbnails[0].std()
    )
