"""Decodes one image file at its own depth, each format by its own library."""

import contextlib
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageOps, UnidentifiedImageError

from keras_ensembles.data.images.decoded import (
    TOO_LARGE,
    Decoded,
    NeedsUserError,
    UnreadableImageError,
    as_picture,
    check_pixels,
    in_srgb,
    profiled,
    upright,
)
from keras_ensembles.data.images.dicom import read_dicom
from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import missing_extra

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION, _PROFILE = 274, 34675  # Tags of TIFF and EXIF.
_PNG_DEPTH_AT = 24

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


def decoded(path: Path, schema: Schema, draft: bool = False) -> Decoded:
    """With `draft`, a JPEG is decoded small, which is enough to show that it is whole."""
    try:
        with path.open("rb") as file:
            start = file.read(132)
            if start[128:] == b"DICM":
                return read_dicom(path, schema)
            if start[:4] in _TIFF_STARTS and (found := _tiff(path, schema)):
                return found
            image = Image.open(file)
            check_pixels(image.width * image.height)
            if image.format == "PNG" and start[_PNG_DEPTH_AT] == 16:
                return _deep_png(path, image, schema)
            return _pillow(image, schema, draft)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImageError(TOO_LARGE) from None
    except UnidentifiedImageError:
        if path.suffix.lower() in (".heic", ".heif") and "pillow_heif" not in globals():
            raise NeedsUserError(missing_extra("HEIC", "formats")) from None
        raise UnreadableImageError("not an image that Pillow opens") from None
    except Exception as error:  # Decoders raise many kinds on damaged files.
        raise UnreadableImageError(getattr(error, "strerror", None) or str(error)) from error


def is_image(path: Path) -> bool:
    """By its content alone."""
    with contextlib.suppress(Exception), path.open("rb") as file:
        start = file.read(132)
        return start[128:] == b"DICM" or start[:4] in _TIFF_STARTS or bool(Image.open(file))
    return False


def _pillow(image: Image.Image, schema: Schema, draft: bool) -> Decoded:
    size, profile = image.size, image.info.get("icc_profile")
    # The later frames of a phone's photo are previews and depth maps.
    pages = 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)
    has_alpha, is_cmyk = image.has_transparency_data, image.mode == "CMYK"
    if draft:
        image.draft(None, (32, 32))

    def page(number: int) -> np.ndarray:
        if number:
            image.seek(number)
        turned = ImageOps.exif_transpose(image)
        if turned.mode[0] in "IF" or turned.mode == "L":  # Converting would clip these at 255.
            return np.asarray(turned.convert("LA") if has_alpha and turned.mode == "L" else turned)
        return np.asarray(
            profiled(turned, profile if is_cmyk else None).convert("RGBA" if has_alpha else "RGB")
        )

    return Decoded(
        in_srgb(as_picture(page, pages, has_alpha, schema), None if is_cmyk else profile),
        size,
        str(image.format),
    )


def _deep_png(path: Path, image: Image.Image, schema: Schema) -> Decoded:
    """Pillow keeps only the upper 8 of a colour's 16 bits, which turns 12-bit data black."""
    pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    picture = as_picture(lambda _: pixels, 1, pixels.shape[-1] in (2, 4), schema)
    return Decoded(upright(picture, image.getexif().get(_ORIENTATION, 1)), image.size, "PNG")


def _tiff(path: Path, schema: Schema) -> Decoded | None:
    """None for a palette or a colour space such as CMYK, which Pillow converts."""
    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        as_rgb = first.photometric == kinds.YCBCR and first.compression == tifffile.COMPRESSION.JPEG
        if first.photometric not in (kinds.MINISWHITE, kinds.MINISBLACK, kinds.RGB) and not as_rgb:
            return None
        check_pixels(first.size // 3)
        pages = [page for page in file.pages if page.shape == first.shape]  # Not the previews.

        def page(number: int) -> np.ndarray:
            pixels = np.moveaxis(pages[number].asarray(), 0, -1 if first.axes[0] == "S" else 0)
            whitest = 2**first.bitspersample - 1
            if first.photometric == kinds.MINISWHITE:
                unsigned = pixels.dtype.kind in "ub"
                pixels = (whitest - pixels).astype(pixels.dtype) if unsigned else -pixels
            return pixels.astype(np.uint8) * np.uint8(255 // whitest) if whitest < 255 else pixels

        has_alpha = bool(first.extrasamples) and first.extrasamples[-1] != 0
        picture = as_picture(page, len(pages), has_alpha, schema)
        orientation, profile = first.tags.valueof(_ORIENTATION, 1), first.tags.valueof(_PROFILE)
    return Decoded(
        in_srgb(upright(picture, orientation), profile),
        (picture.shape[1], picture.shape[0]),
        "TIFF",
    )
