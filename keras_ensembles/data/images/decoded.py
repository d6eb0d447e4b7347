"""Holds a decoded image at its own bit depth, and the steps that all image formats share."""

import contextlib
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from keras_ensembles.data.schema import Schema

MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
# Each EXIF orientation maps to whether to transpose, and the axes to reverse after that.
_EXIF_ORIENTATIONS = {
    2: (0, 1),
    3: (0, (0, 1)),
    4: (0, 0),
    5: (1, ()),
    6: (1, 1),
    7: (1, (0, 1)),
    8: (1, 0),
}


class UnreadableFileError(Exception):
    """Raised for a file that cannot be read. The message gives the reason in a few words."""


class NeedsUserError(UnreadableFileError):
    """Raised for an intact file that needs an optional dependency or a flag."""


class Decoded(NamedTuple):
    """A decoded image, with pixels of any dtype."""

    pixels: np.ndarray  # The shape is `[height, width]` or `[height, width, 3]`.
    size: tuple[int, int]  # These are the width and height before any downscaling.
    format: str


def check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise UnreadableFileError(TOO_LARGE)


def undo_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undoes an EXIF orientation."""
    transposed, axes = _EXIF_ORIENTATIONS.get(orientation, (0, ()))
    return np.flip(pixels.swapaxes(0, 1) if transposed else pixels, axes)  # type: ignore[call-overload]


def combine_bands(
    read_page: Callable[[int], np.ndarray], pages: int, has_alpha: bool, schema: Schema
) -> np.ndarray:
    """Combines a file's bands and pages into a grey or three-channel image.

    `read_page` returns a page by its index, and all pages have the same bands. No band is dropped
    unless the schema asks for it: an ambiguous file raises `NeedsUserError`.
    """
    first = np.atleast_3d(read_page(0))
    bands = first.shape[-1]
    if schema.bands and bands * pages > 1:
        if max(schema.bands) > bands * pages:
            raise NeedsUserError(f"it has {bands * pages} bands, and --bands names more")
        planes = []
        for number in schema.bands:
            page_index, band = divmod(number - 1, bands)
            pixels = np.atleast_3d(read_page(page_index)) if page_index else first
            planes.append(pixels[..., band])
        return _stack_bands(planes)
    if has_alpha and (schema.first_bands or _is_transparency(first[..., -1])):
        first = _over_white(first[..., :-1], first[..., -1:])
    elif has_alpha:
        raise _bands_error(f"its last band, number {bands}, may be data rather than transparency")
    if schema.first_bands or (pages == 1 and first.shape[-1] <= 3):
        return first if first.shape[-1] == 3 else _stack_bands(list(np.moveaxis(first, -1, 0))[:3])
    if bands * pages > 3:
        on_pages = f", on {pages} pages" if pages > 1 else ""
        raise _bands_error(f"it has {bands * pages} bands{on_pages}")
    return _stack_bands([np.squeeze(read_page(number)) for number in range(pages)])


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Converts 8-bit colour pixels from their ICC profile to sRGB. Others are unchanged."""
    if profile and pixels.ndim == 3 and pixels.dtype == np.uint8:
        return np.asarray(apply_icc_profile(Image.fromarray(pixels), profile))
    return pixels


def apply_icc_profile(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Converts a Pillow image from its ICC profile to sRGB, if it has a usable one."""
    with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
        if profile:
            source = io.BytesIO(profile)
            target = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    return image


def _bands_error(cause: str) -> NeedsUserError:
    return NeedsUserError(f"{cause}. Choose up to three by their numbers, as in --bands=1,2,3")


def _stack_bands(planes: list[np.ndarray]) -> np.ndarray:
    """Stacks one to three bands. One stays grey, and two get their mean as a third."""
    if len(planes) == 2:
        planes.append((planes[0] / 2 + planes[1] / 2).astype(planes[0].dtype))
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def _is_transparency(alpha: np.ndarray) -> bool:
    """Returns whether a band looks like alpha, which unlike a measurement is often 0 or full."""
    return bool(np.mean((alpha == alpha.max()) | (alpha == 0)) > 0.3)


def _over_white(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Composites the image over white.

    Pixels of more than 8 bits seldom fill their dtype's range, so their own maxima stand for opaque
    and white.
    """
    opaque, white = (255, 255) if colours.dtype == np.uint8 else (alpha.max(), colours.max())
    if alpha.min() == opaque:
        return colours
    mixed = white + (colours.astype(np.float32) - white) * (alpha / np.float32(opaque))
    return np.asarray(mixed if colours.dtype.kind == "f" else np.rint(mixed), colours.dtype)
