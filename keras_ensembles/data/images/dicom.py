"""Reads DICOM files as a viewer displays them."""

from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np

from keras_ensembles.data.images.decoded import Decoded, NeedsUserError, check_pixels, combine_bands
from keras_ensembles.data.schema import Schema
from keras_ensembles.errors import missing_extra


def read_dicom(path: Path, schema: Schema) -> Decoded:
    try:
        import pydicom
    except ImportError:
        raise NeedsUserError(missing_extra("DICOM", "formats")) from None
    data = pydicom.dcmread(path)
    uid = pydicom.uid
    check_pixels(data.Rows * data.Columns)
    # pydicom can only decode these with plug-ins under the GPL, so imagecodecs does it instead.
    decode = {
        uid.JPEGExtended12Bit: imagecodecs.jpeg8_decode,
        uid.JPEGLossless: imagecodecs.jpeg8_decode,
        uid.JPEGLosslessSV1: imagecodecs.jpeg8_decode,
        uid.JPEGLSLossless: imagecodecs.jpegls_decode,
        uid.JPEGLSNearLossless: imagecodecs.jpegls_decode,
    }.get(data.file_meta.TransferSyntaxUID)
    frames = int(data.get("NumberOfFrames") or 1)

    def frame(number: int) -> np.ndarray:
        if decode is None:
            return _as_displayed(pydicom.pixels.pixel_array(data, index=number), data, schema)
        pixels = decode(pydicom.encaps.get_frame(data.PixelData, number, number_of_frames=frames))
        if data.PixelRepresentation:  # The pixels are signed integers of `BitsStored` bits.
            pixels = pixels.astype(np.int32) % 2**data.BitsStored
            pixels -= 2**data.BitsStored * (pixels >= 2 ** (data.BitsStored - 1))
        return _as_displayed(pixels, data, schema)

    return Decoded(combine_bands(frame, frames, False, schema), (data.Columns, data.Rows), "DICOM")


def _as_displayed(pixels: np.ndarray, data: Any, schema: Schema) -> np.ndarray:
    """Applies the file's palette, rescaling, window and inversion, as a viewer would."""
    from pydicom.pixels import apply_color_lut, apply_modality_lut

    if data.PhotometricInterpretation == "PALETTE COLOR":
        return np.asarray(apply_color_lut(pixels, data))
    zero_is_white = data.PhotometricInterpretation == "MONOCHROME1"
    if schema.windowed and pixels.ndim == 2 and data.get("WindowWidth"):
        centre = np.ravel(data.WindowCenter).astype(float)[0]
        width = np.ravel(data.WindowWidth).astype(float)[0]
        brightness = np.clip(
            (apply_modality_lut(pixels, data) - centre + 0.5) / max(width - 1, 1e-9) + 0.5, 0, 1
        )
        return np.asarray(
            np.rint(255 * (1 - brightness if zero_is_white else brightness)), np.uint8
        )
    if zero_is_white:
        brightest = -1 if data.PixelRepresentation else 2**data.BitsStored - 1
        pixels = (brightest - pixels.astype(int)).astype(pixels.dtype)
    return np.asarray(apply_modality_lut(pixels, data))
