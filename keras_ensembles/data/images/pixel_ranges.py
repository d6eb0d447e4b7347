"""Scales pixels of any bit depth to 0 to 255, with one scale for a whole data set."""

from collections.abc import Iterable

import numpy as np

from keras_ensembles.data.schema import Schema

# A range holds the values of black and of white.
Range = tuple[float, float]
_STANDARD_WHITES = (1, 255, 1023, 4095, 16383, 65535)
# Resampling and noise leave pixels outside their range by up to this fraction.
_OVERSHOOT = 0.05
# This fraction of the pixels is ignored at each end, since they may be dead.
_DEAD_PIXEL_FRACTION = 0.0005


def extent(values: np.ndarray) -> Range:
    """Returns the darkest and the brightest value of one image, ignoring a few dead pixels."""
    finite = values[np.isfinite(values)].astype(np.float64) if values.size else values
    if not finite.size:
        return 0.0, 0.0
    low, high = np.quantile(
        finite[:: finite.size // 2**18 | 1], [_DEAD_PIXEL_FRACTION, 1 - _DEAD_PIXEL_FRACTION]
    )
    return (float(low), float(high)) if low < high else (float(finite.min()), float(finite.max()))


def fit_range(extents: Iterable[Range], schema: Schema) -> Range | None:
    """Returns the pixel range of a data set, from the `extent` of each image.

    It is a standard range, such as 12 bits, if the images fill a quarter of that. Otherwise it is
    their own range. A range in the schema overrides both.
    """
    if schema.pixel_range:
        return schema.pixel_range[0], schema.pixel_range[1]
    values = np.array(list(extents))
    if not values.size:
        return None
    low, high = float(values.min()), float(values.max())
    white = _standard_white(low, high)
    if white and (high - low >= white / 4 or high == low):
        return 0.0, float(white)
    return float(f"{low:.6g}"), float(f"{max(high, low + 1e-5 * abs(low)):.6g}")


def to_bytes(values: np.ndarray, schema: Schema, from_file: bool = False) -> np.ndarray:
    """Converts pixels to uint8.

    8-bit files stay as they are. Others are scaled by the schema's range, or else by the smallest
    standard range that fits.
    """
    if values.dtype == np.uint8 and not (schema.exact_range and not from_file):
        return values
    is_integer = values.dtype.kind in "iu"
    values = values.astype(np.result_type(values, np.float32))
    pixel_range = schema.pixel_range
    # Arrays from 0 to 1 and from 0 to 255 are both accepted, whichever a run was trained on.
    if pixel_range and (from_file or schema.exact_range or pixel_range not in ((0, 1), (0, 255))):
        low, high = pixel_range
    elif schema.deep_white and is_integer and from_file:
        low, high = 0, schema.deep_white
    else:
        low, high = extent(values)
        white = _standard_white(low, max(high, 2) if is_integer else high)
        low, high = (0, white) if white else (low, max(high, low + 1))
    scaled = np.nan_to_num((values - low) * (255 / (high - low)))
    return np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)


def _standard_white(low: float, high: float) -> int | None:
    """Returns the smallest standard white level that holds the range, or None."""
    fitting = (
        w for w in _STANDARD_WHITES if low >= -_OVERSHOOT * w and high <= (1 + _OVERSHOOT) * w
    )
    return next(fitting, None)
