"""Decodes one image file at its own depth, each format by its own library."""

import contextlib
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tifffile
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from keras_ensembles.errors import missing_extra

MAX_PIXELS = 150_000_000
_TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
_PAGES = "have several pages or frames, of which only the first is used"
_BANDS = "have more than three bands, of which only the first three are used"
_SEE_THROUGH = "have no opaque pixel. If their last band is data and not transparency, remove it"

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


class UnreadableImageError(Exception):
    """Its message says why, in a few words."""


class MissingExtraError(UnreadableImageError):
    pass


class Decoded(NamedTuple):
    pixels: np.ndarray  # `[height, width]` or `[height, width, 3]`, of any type.
    side: int  # The longer one, at full size.
    doubts: tuple[str, ...] = ()  # What was lost, worded to follow "N images".


def is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def decoded(path: Path, draft: bool = False) -> Decoded:
    """With `draft`, a JPEG is decoded small, which is enough to show that it is whole."""
    try:
        if path.suffix.lower() not in (".tif", ".tiff") and is_dicom(path):
            return _dicom(path)
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with path.open("rb") as file:
            try:
                image = Image.open(file)
            except UnidentifiedImageError:
                return _unknown_to_pillow(path)
            _check_size(image.width * image.height)
            return _deep_colour(path, image) or _pillow(image, draft)
    except UnreadableImageError:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImageError(_TOO_LARGE) from None
    except Exception as error:  # Decoders raise many kinds on damaged files.
        raise UnreadableImageError(getattr(error, "strerror", None) or str(error)) from error


def _check_size(pixels: int) -> None:
    if pixels > MAX_PIXELS:
        raise UnreadableImageError(_TOO_LARGE)


def _pillow(image: Image.Image, draft: bool) -> Decoded:
    side = max(image.size)
    # The later frames of a phone's JPEG are previews and depth maps.
    doubts = [_PAGES] * (getattr(image, "is_animated", False) and image.format != "MPO")
    doubts += [_BANDS] * (getattr(image, "tag_v2", {}).get(277, 1) > max(len(image.getbands()), 3))
    if draft:
        image.draft(None, (32, 32))
    image = ImageOps.exif_transpose(image)
    if image.mode[0] in "IF":  # Pillow's own conversion would clip these at 255.
        return Decoded(np.asarray(image), side, tuple(doubts))
    profile = image.info.get("icc_profile")
    if image.has_transparency_data:
        image = image.convert("RGBA")
        doubts += [_SEE_THROUGH] * bool(np.asarray(image.getchannel("A")).max() < 255)
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        with contextlib.suppress(ImageCms.PyCMSError):  # Viewers ignore a broken profile too.
            source, target = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, source, target, outputMode="RGB") or image
    return Decoded(np.asarray(image.convert("RGB")), side, tuple(doubts))


def _deep_colour(path: Path, image: Image.Image) -> Decoded | None:
    """Pillow keeps only the upper 8 of a colour's 16 bits, which turns 12-bit data black."""
    if image.mode != "RGB" or ";16" not in str(getattr(image, "tile", ())):
        return None
    if image.format == "PNG":
        pixels = tf.io.decode_png(path.read_bytes(), 3, tf.uint16).numpy()
        return Decoded(pixels, max(image.size))
    with contextlib.suppress(MissingExtraError):
        return _tiff(path) if image.format == "TIFF" else None
    return _pillow(image, False)._replace(
        doubts=(f"lose 8 bits. {missing_extra('More', 'formats')}",)
    )


def _unknown_to_pillow(path: Path) -> Decoded:
    if path.suffix.lower() in (".tif", ".tiff"):
        return _tiff(path)
    if path.suffix.lower() in (".heic", ".heif") and "pillow_heif" not in globals():
        raise MissingExtraError(missing_extra("HEIC", "formats"))
    raise UnreadableImageError("not an image that Pillow opens")


def _tiff(path: Path) -> Decoded:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        _check_size(page.size // 3)
        try:
            pixels = page.asarray()
        except (ImportError, ValueError, NotImplementedError) as error:
            if "imagecodecs" not in str(error):
                raise
            raise MissingExtraError(missing_extra("This TIFF's compression", "formats")) from error
        doubts = [_PAGES] * (len(file.pages) > 1)
    if page.axes[0] == "S":
        pixels = np.moveaxis(pixels, 0, -1)
    if pixels.ndim == 3:  # Two bands get their mean for a third.
        doubts += [_BANDS] * (pixels.shape[-1] > 3)
        pixels = np.dstack([pixels[..., :3], pixels.mean(axis=-1).astype(pixels.dtype)])[..., :3]
    return Decoded(pixels, max(pixels.shape[:2]), tuple(doubts))


def _dicom(path: Path) -> Decoded:
    try:
        import pydicom
    except ImportError:
        raise MissingExtraError(missing_extra("DICOM", "formats")) from None
    header = pydicom.dcmread(path, stop_before_pixels=True)
    _check_size(header.Rows * header.Columns)
    pixels = pydicom.pixels.pixel_array(path, index=0)
    if header.PhotometricInterpretation == "MONOCHROME1":  # Its zero is white.
        pixels = (2**header.BitsStored - 1 - pixels.astype(int)).astype(pixels.dtype)
    if header.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, header)
    doubts = (_PAGES,) * (int(header.get("NumberOfFrames") or 1) > 1)
    return Decoded(pydicom.pixels.apply_modality_lut(pixels, header), max(pixels.shape[:2]), doubts)
