"""Finds image files and decodes them as a viewer shows them."""

import contextlib
import io
import os
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

MAX_PIXELS = 150_000_000

_SYSTEM_NAMES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
_SYSTEM_NAMES |= {"$recycle.bin", "system volume information", "lost+found"}
IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[bgp]m|hei[cf]|avif|dcm)$", re.I)


class UnreadableImageError(Exception):
    """Its message says why, in a few words."""


def visible_entries(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))
    return [folder / n for n in names if not n.startswith(".") and n.lower() not in _SYSTEM_NAMES]


def find_images(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file below `folder` that is named as an image or is one, in order."""
    if (real := folder.resolve()) in _above:  # A link back up.
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from find_images(entry, _above | {real})
        elif IMAGE_SUFFIX.search(entry.name) or _opens(entry):
            yield entry


def display_name(name: str | Path) -> str:
    """A file's name as text: composed as it is typed, with any undecodable byte spelled out."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


def _opens(path: Path) -> bool:
    with contextlib.suppress(Exception):
        if path.is_file():
            Image.open(path).close()
            return True
    return False


def read_image(path: Path) -> np.ndarray:
    """Upright uint8 sRGB pixels, with any transparency laid over white."""
    with _opened(path) as image:
        return np.asarray(_to_rgb(ImageOps.exif_transpose(image)))


def checked_size(path: Path) -> tuple[int, int]:
    """Width and height, after a cheap decode that shows the file to be whole."""
    with _opened(path) as image:
        size = image.size
        image.draft(None, (32, 32))
        _to_rgb(ImageOps.exif_transpose(image))
        return size


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise UnreadableImageError(too_large)
            yield image
    except Image.DecompressionBombError:
        raise UnreadableImageError(too_large) from None
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image that Pillow opens") from None
    except Exception as error:  # Decoders raise many kinds on damaged files.
        raise UnreadableImageError(getattr(error, "strerror", None) or str(error)) from error


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255.
        values = np.nan_to_num(np.asarray(image, np.float32))
        white = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        white_page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white_page, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    return image.convert("RGB")
