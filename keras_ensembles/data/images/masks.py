"""Finds the segmentation masks that lie among a folder's images, and are no examples."""

import collections
import logging
import re
from pathlib import Path

import numpy as np

from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.images.listings import Listing
from keras_ensembles.data.schema import Schema

_log = logging.getLogger(__name__)

_WORD = r"(?:masks?|gt|ground.?truths?|labels?|annotations?|seg(?:mentations?)?|outlines?)"
MASK_NAME = re.compile(rf"(?:^|[\W_]){_WORD}(?:[\W_]\d)?$|^{_WORD}[\W_]", re.I)
_SAMPLED_FILES = 4
# Nearly all of a mask's pixels have one of a few values, even if it was saved as a JPEG.
_MASK_VALUES = 8
_MIN_MASK_SHARE = 0.95


def without_masks(listing: Listing) -> Listing:
    """Returns the listing without masks: images of a few flat values, named as other images are.

    Files are judged together if they share their folder, their suffix and any word for a mask.
    """
    namesakes: dict[str, list[Path]] = collections.defaultdict(list)
    batches: dict[tuple[Path, str, bool], list[Path]] = collections.defaultdict(list)
    for path, _ in listing:
        namesakes[image_name(path)].append(path)
        batches[path.parent, path.suffix, image_name(path) != path.stem].append(path)

    masks: set[Path] = set()
    for (folder, _, has_word), paths in batches.items():
        others = {x: [y for y in namesakes[image_name(x)][:3] if y != x] for x in paths}
        paired = [path for path in paths if others[path]]
        if len(paired) < 0.8 * len(paths):
            continue
        sample = paired[:: len(paired) // _SAMPLED_FILES + 1]
        is_named = has_word or any(MASK_NAME.search(x.name) for x in (folder, folder.parent))
        # Classes whose files are all numbered from 1 have namesakes too, and need not be photos.
        is_only_pair = all(len(others[path]) == 1 for path in sample) and (
            len(batches) > 2 or others[sample[0]][0].parent == folder
        )
        if not ((is_named or is_only_pair) and all(map(_is_flat, sample))):
            continue
        if not all(_is_flat(other) for path in sample for other in others[path]):
            masks.update(paths)
    if masks:
        message = "%d files such as %s are masks, and are skipped. Segmentation is not supported."
        _log.warning(message, len(masks), min(masks))
    return [item for item in listing if item.path not in masks]


def image_name(path: Path) -> str:
    """Returns the file's name without its suffix, and without any word for a mask."""
    return MASK_NAME.sub("", path.stem)


def _is_flat(path: Path) -> bool:
    try:
        pixels = np.atleast_3d(decoded(path, Schema(first_bands=True)).pixels)
    except UnreadableFileError:
        return False
    step = max(pixels.shape) // 256 + 1
    counts = np.unique(pixels[::step, ::step].sum(axis=-1), return_counts=True)[1]
    return bool(np.sort(counts)[-_MASK_VALUES:].sum() > _MIN_MASK_SHARE * counts.sum())
