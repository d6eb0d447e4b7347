"""Decodes an image file at its own bit depth, with the library that suits its format."""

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
    UnreadableFileError,
    apply_icc_profile,
    check_pixels,
    combine_bands,
    to_srgb,
    undo_orientation,
)
from keras_ensembles.data.images.dicom import read_dicom
from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import InputError, missing_extra

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# These are tag numbers of TIFF and EXIF.
_ORIENTATION_TAG = 274
_ICC_PROFILE_TAG = 34675
_PNG_BIT_DEPTH_OFFSET = 24
_MAX_ROUNDING_ERROR = 0.5  # An sRGB profile changes the average pixel by less than this.

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


def decoded(path: Path, schema: Schema, draft: bool = False) -> Decoded:
    """Decodes the file, or raises `UnreadableFileError`.

    With `draft`, a JPEG is decoded at a small size, which is enough to show that it is intact.
    """
    try:
        with path.open("rb") as file:
            header = file.read(132)
            if header[128:] == b"DICM":
                return read_dicom(path, schema)
            if header[:4] in _TIFF_SIGNATURES and (tiff := _decode_tiff(path, schema)):
                return tiff
            image = Image.open(file)
            check_pixels(image.width * image.height)
            if image.format == "PNG" and header[_PNG_BIT_DEPTH_OFFSET] == 16:
                return _decode_16_bit_png(path, image, schema)
            return _decode_with_pillow(image, schema, draft)
    except UnreadableFileError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableFileError(TOO_LARGE) from None
    except UnidentifiedImageError:
        if path.suffix.lower() in (".heic", ".heif") and "pillow_heif" not in globals():
            raise NeedsUserError(missing_extra("HEIC", "formats")) from None
        raise UnreadableFileError("not an image, or in a format that cannot be read") from None
    except Exception as error:  # Decoders raise many exception types on damaged files.
        raise UnreadableFileError(getattr(error, "strerror", None) or str(error)) from error


def is_image(path: Path) -> bool:
    """Returns whether the file's content is an image, whatever its name."""
    with contextlib.suppress(Exception), path.open("rb") as file:
        header = file.read(132)
        return header[128:] == b"DICM" or header[:4] in _TIFF_SIGNATURES or bool(Image.open(file))
    return False


def needs_viewer(path: Path) -> bool:
    """Returns whether a plain decoder, such as TensorFlow's, gives other pixels than a viewer."""
    with contextlib.suppress(OSError), Image.open(path) as image:
        if image.getexif().get(_ORIENTATION_TAG, 1) in range(2, 9):
            return True
        if image.has_transparency_data or image.info.get("icc_profile"):
            difference = np.atleast_3d(pillow_pixels(image)) - np.array(image.convert("RGB"), int)
            return bool(np.abs(difference).mean() > _MAX_ROUNDING_ERROR)
    return False


def pillow_pixels(image: Image.Image) -> np.ndarray:
    """Returns the present frame of a Pillow image of any mode, as its file would be read."""
    try:
        frame = image.convert("LA") if image.mode == "La" else image.copy()
        frame = frame.convert("RGBA") if frame.mode == "RGBa" else frame
        # Its mode says that a last band is transparency, which a file leaves open.
        return _decode_with_pillow(frame, Schema(first_bands=True), draft=False).pixels
    except (OSError, ValueError) as error:
        raise InputError(f"A Pillow image cannot be read ({error}). Open it again.") from error


def _decode_with_pillow(image: Image.Image, schema: Schema, draft: bool) -> Decoded:
    size = _upright_size(image)
    profile = image.info.get("icc_profile")
    # The later frames of a phone's photo are previews and depth maps.
    pages = 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)
    has_alpha = image.has_transparency_data
    is_cmyk = image.mode == "CMYK"
    if draft:
        image.draft(None, (32, 32))

    def page(number: int) -> np.ndarray:
        if number:
            image.seek(number)
        oriented = ImageOps.exif_transpose(image)
        if oriented.mode[0] in "IF" or oriented.mode == "L":  # Converting would clip these at 255.
            return np.asarray(
                oriented.convert("LA") if has_alpha and oriented.mode == "L" else oriented
            )
        return np.asarray(
            apply_icc_profile(oriented, profile if is_cmyk else None).convert(
                "RGBA" if has_alpha else "RGB"
            )
        )

    return Decoded(
        to_srgb(combine_bands(page, pages, has_alpha, schema), None if is_cmyk else profile),
        size,
        str(image.format),
    )


def _upright_size(image: Image.Image) -> tuple[int, int]:
    is_turned = image.getexif().get(_ORIENTATION_TAG) in (5, 6, 7, 8)
    return (image.height, image.width) if is_turned else image.size


def _decode_16_bit_png(path: Path, image: Image.Image, schema: Schema) -> Decoded:
    """Decodes a 16-bit PNG.

    Pillow keeps only a colour's upper 8 bits, which turns 12-bit data black.
    """
    pixels = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
    combined = combine_bands(lambda _: pixels, 1, pixels.shape[-1] in (2, 4), schema)
    return Decoded(
        undo_orientation(combined, image.getexif().get(_ORIENTATION_TAG, 1)),
        _upright_size(image),
        "PNG",
    )


def _decode_tiff(path: Path, schema: Schema) -> Decoded | None:
    """Decodes a TIFF.

    Returns None for a palette or a colour space like CMYK, which Pillow converts.
    """
    photometric = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(path) as file:
        first = file.pages.first
        as_rgb = (
            first.photometric == photometric.YCBCR
            and first.compression == tifffile.COMPRESSION.JPEG
        )
        if (
            first.photometric
            not in (photometric.MINISWHITE, photometric.MINISBLACK, photometric.RGB)
            and not as_rgb
        ):
            return None
        check_pixels(first.size // 3)
        # Pages of another shape are previews.
        pages = [page for page in file.pages if page.shape == first.shape]

        def page(number: int) -> np.ndarray:
            pixels = np.moveaxis(pages[number].asarray(), 0, -1 if first.axes[0] == "S" else 0)
            max_value = 2**first.bitspersample - 1
            if first.photometric == photometric.MINISWHITE:
                unsigned = pixels.dtype.kind in "ub"
                pixels = (max_value - pixels).astype(pixels.dtype) if unsigned else -pixels
            return (
                pixels.astype(np.uint8) * np.uint8(255 // max_value) if max_value < 255 else pixels
            )

        has_alpha = bool(first.extrasamples) and first.extrasamples[-1] != 0
        combined = combine_bands(page, len(pages), has_alpha, schema)
        orientation = first.tags.valueof(_ORIENTATION_TAG, 1)
        profile = first.tags.valueof(_ICC_PROFILE_TAG)
    return Decoded(
        to_srgb(undo_orientation(combined, orientation), profile),
        (combined.shape[1], combined.shape[0]),
        "TIFF",
    )
