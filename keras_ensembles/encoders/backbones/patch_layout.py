"""The resolution at which patch members see an image.

Every image is seen whole, at its usual aspect ratio. A large one is also seen in overlapping
tiles, at a whole multiple of that resolution.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from keras_ensembles.data.schema import Shape

PATCH_PIXELS = 14
# The tiles then take about as long as the whole image does in a full backbone.
_MAX_ZOOM = 4
_MAX_BYTES = 1.5e9  # A run holds all its images in memory.
_MAX_ASPECT_RATIO = 16
# If the middle half of the aspect ratios spans more than this factor, the images have no usual one.
_MAX_ASPECT_SPREAD = 1.5
_TILE_PATCHES, _MARGIN_PATCHES = 16, 1
_SMALLEST_DEFECT = 0.4  # A defect of high contrast shows from this share of a patch's width.


class PatchLayout(NamedTuple):
    """A grid of patches over the whole image, and the factor by which the tiles' grid is finer."""

    rows: int
    columns: int
    zoom: int = 1

    @classmethod
    def for_images(cls, sizes: np.ndarray, size: int, may_zoom: bool) -> Self:
        """Returns a grid of about `size` × `size` pixels, for these heights and widths."""
        low, ratio, high = np.quantile(sizes[:, 0] / sizes[:, 1], (0.25, 0.5, 0.75))
        ratio = ratio if high < _MAX_ASPECT_SPREAD * low else 1
        stretch = math.sqrt(np.clip(ratio, 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO))
        rows, columns = (max(round(size * x / PATCH_PIXELS), 1) for x in (stretch, 1 / stretch))
        detail = round(math.sqrt(np.median(sizes.prod(axis=1))) / size)
        room = int(math.sqrt(_MAX_BYTES / (3 * len(sizes))) / size)
        return cls(rows, columns, max(min(detail, room, _MAX_ZOOM), 1) if may_zoom else 1)

    @property
    def whole_size(self) -> tuple[int, int]:
        """The height and the width at which the whole image is seen."""
        return self.rows * PATCH_PIXELS, self.columns * PATCH_PIXELS

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and the columns of the finest patches."""
        return self.rows * self.zoom, self.columns * self.zoom

    @property
    def shape(self) -> Shape:
        """The shape at which images are read."""
        return self.grid[0] * PATCH_PIXELS, self.grid[1] * PATCH_PIXELS, 3

    def tiles(self) -> tuple[list[tuple[slice, slice]], np.ndarray]:
        """Returns each tile's pixels, and where each fine patch is among all the tiles' patches.

        A patch is taken from the tile in which it lies furthest from the edge.
        """
        spans, tile_of, offsets = zip(*map(_tiles_along, self.grid), strict=True)
        counts = *map(len, spans), *(min(_TILE_PATCHES, x) for x in self.grid)
        places = tile_of[0][:, None], tile_of[1], offsets[0][:, None], offsets[1]
        tiles = [(vertical, horizontal) for vertical in spans[0] for horizontal in spans[1]]
        return tiles, np.ravel_multi_index(places, counts).ravel()

    def description(self, sizes: np.ndarray) -> tuple[str, str]:
        """Returns the resolution, and a sentence on the smallest defect that it shows."""
        (height, width, _), typical = self.shape, np.median(sizes, axis=0)
        tiles = f", whole and in {len(self.tiles()[0])} tiles" if self.zoom > 1 else ""
        smallest = max(math.ceil(_SMALLEST_DEFECT * (typical / self.grid).max()), 2)
        return f"{width} × {height} pixels{tiles}", (
            f"In images of {typical[1]:.0f} × {typical[0]:.0f}, a defect of high contrast shows "
            f"from about {smallest} pixels across."
        )


def _tiles_along(patches: int) -> tuple[list[slice], np.ndarray, np.ndarray]:
    """Returns the tiles' spans in pixels, and each patch's tile and its place in that tile."""
    size = min(_TILE_PATCHES, patches)
    count = math.ceil((patches - size) / (_TILE_PATCHES - 2 * _MARGIN_PATCHES)) + 1
    starts = np.linspace(0, patches - size, count).round().astype(int)
    tile_of = np.abs(np.arange(patches)[:, None] - (starts + (size - 1) / 2)).argmin(axis=1)
    spans = [slice(x * PATCH_PIXELS, (x + size) * PATCH_PIXELS) for x in starts.tolist()]
    return spans, tile_of, np.arange(patches) - starts[tile_of]
