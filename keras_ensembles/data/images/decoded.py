"""An image's pixels at their own depth, and the steps that all formats share."""

import contextlib
import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageCms

from keras_ensembles.data.schema import Schema

MAX_PIXELS = 150_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
# For each EXIF orientation: whether to transpose, and then the axes to reverse.
_UPRIGHT = {2: (0, 1), 3: (0, (0, 1)), 4: (0, 0), 5: (1, ()), 6: (1, 1), 7: (1, (0, 1)), 8: (1, 0)}


class UnreadableImageError(Exception):
    """Its message says why, in a few words."""


class NeedsUserError(UnreadableImageError):
    """The file is whole, and takes an extra or a flag."""


class Decoded(NamedTuple):
    pixels: np.ndarray  # `[height, width]` or `[height, width, 3]`, of any type.
    size: tuple[int, int]  # Width and height, before any shrinking.
    format: str


def check_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise UnreadableImageError(TOO_LARGE)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    transposed, axes = _UPRIGHT.get(orientation, (0, ()))
    return np.flip(pixels.swapaxes(0, 1) if transposed else pixels, axes)  # type: ignore[call-overload]


def as_picture(
    page: Callable[[int], np.ndarray], pages: int, has_alpha: bool, schema: Schema
) -> np.ndarray:
    """Up to three bands, of pages that each have the same. None is dropped unasked."""
    first = np.atleast_3d(page(0))
    bands = first.shape[-1]
    if schema.bands and bands * pages > 1:
        if max(schema.bands) > bands * pages:
            raise NeedsUserError(f"it has {bands * pages} bands, and --bands names more")
        places = (divmod(number - 1, bands) for number in schema.bands)
        return _three([np.atleast_3d(page(n) if n else first)[..., k] for n, k in places])
    if has_alpha and (schema.first_bands or _is_transparency(first[..., -1])):
        first = _over_white(first[..., :-1], first[..., -1:])
    elif has_alpha:
        raise _choose(f"its last band, number {bands}, may be data rather than transparency")
    if schema.first_bands or (pages == 1 and first.shape[-1] <= 3):
        return first if first.shape[-1] == 3 else _three(list(np.moveaxis(first, -1, 0))[:3])
    if bands * pages > 3:
        raise _choose(f"it has {bands * pages} bands" + f", on {pages} pages" * (pages > 1))
    return _three([np.squeeze(page(number)) for number in range(pages)])


def in_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    if profile and pixels.ndim == 3 and pixels.dtype == np.uint8:
        return np.asarray(profiled(Image.fromarray(pixels), profile))
    return pixels


def profiled(image: Image.Image, profile: bytes | None) -> Image.Image:
    with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
        if profile:
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    return image


def _choose(cause: str) -> NeedsUserError:
    return NeedsUserError(f"{cause}. Choose up to three by their numbers, as in --bands=1,2,3")


def _three(planes: list[np.ndarray]) -> np.ndarray:
    """One band is grey, and two get their mean for a third."""
    if len(planes) == 2:
        planes.append((planes[0] / 2 + planes[1] / 2).astype(planes[0].dtype))
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def _is_transparency(alpha: np.ndarray) -> bool:
    """Most of a picture is fully shown or fully hidden, which is not so of a measurement."""
    return bool(np.mean((alpha == alpha.max()) | (alpha == 0)) > 0.3)


def _over_white(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """Deep pixels seldom fill their type's range, so their own greatest values stand in."""
    opaque, white = (255, 255) if colours.dtype == np.uint8 else (alpha.max(), colours.max())
    if alpha.min() == opaque:
        return colours
    mixed = white + (colours.astype(np.float32) - white) * (alpha / np.float32(opaque))
    return np.asarray(mixed if colours.dtype.kind == "f" else np.rint(mixed), colours.dtype)
