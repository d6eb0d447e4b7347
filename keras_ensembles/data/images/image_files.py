"""Names image files, and reads them as a viewer displays them."""

import os
import re
import unicodedata
from pathlib import Path

import numpy as np

from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.images.pixel_ranges import to_bytes
from keras_ensembles.data.schema import Schema

_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
_SYSTEM_NAMES |= {"$recycle.bin", "system volume information", "lost+found"}
IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[bgp]m|hei[cf]|avif|dcm)$", re.I)


def visible_entries(folder: Path) -> list[Path]:
    """Returns the folder's sorted entries, without hidden and system files."""
    names = sorted(os.listdir(folder))
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _SYSTEM_NAMES]


def display_name(name: str | Path) -> str:
    """Returns a file name as NFC text, with any undecodable byte escaped."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def relative_path(path: Path, start: str | Path) -> str:
    """Returns the path from `start`, with slashes. On another Windows drive it stays absolute."""
    try:
        return Path(os.path.relpath(path, start)).as_posix()
    except ValueError:
        return Path(os.path.abspath(path)).as_posix()


def read_image(path: Path, schema: Schema) -> np.ndarray:
    """Returns upright uint8 sRGB pixels, with any transparency composited over white."""
    pixels = to_bytes(decoded(path, schema).pixels, schema, from_file=True)
    return pixels if pixels.ndim == 3 else np.dstack([pixels] * 3)
