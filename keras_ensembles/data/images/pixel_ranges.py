"""Pixels of any depth as 0 to 255, by one scale for a whole data set."""

from collections.abc import Iterable

import numpy as np

from keras_ensembles.data.schema import Schema

Range = tuple[float, float]  # Black and white.
_USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)
_OVERSHOOT = 0.05  # Resampling and noise leave pixels a little outside their range.
_DEAD_PIXELS = 0.0005


def extent(values: np.ndarray) -> Range:
    """The darkest and the brightest level of one image, but for a few dead pixels."""
    finite = values[np.isfinite(values)].astype(np.float64) if values.size else values
    if not finite.size:
        return 0.0, 0.0
    low, high = np.quantile(finite[:: finite.size // 2**18 | 1], [_DEAD_PIXELS, 1 - _DEAD_PIXELS])
    return (float(low), float(high)) if low < high else (float(finite.min()), float(finite.max()))


def fit_range(extents: Iterable[Range], schema: Schema) -> Range | None:
    """A usual range such as 12 bits, if the images fill a quarter of it. Otherwise their own."""
    if schema.pixel_range:
        return schema.pixel_range[0], schema.pixel_range[1]
    found = np.array(list(extents))
    if not found.size:
        return None
    low, high = float(found.min()), float(found.max())
    white = _usual_white(low, high)
    if white and (high - low >= white / 4 or high == low):
        return 0.0, float(white)
    return float(f"{low:.6g}"), float(f"{max(high, low + 1e-5 * abs(low)):.6g}")


def to_bytes(values: np.ndarray, schema: Schema, from_file: bool = False) -> np.ndarray:
    """8-bit files stay as they are. Others take the schema's range, or else the usual one."""
    if values.dtype == np.uint8 and not (schema.exact_range and not from_file):
        return values
    values, whole = values.astype(np.result_type(values, np.float32)), values.dtype.kind in "iu"
    given = schema.pixel_range
    # Arrays of 0 to 1 and of 0 to 255 are the same pictures, whichever a run was trained on.
    if given and (from_file or schema.exact_range or given not in ((0, 1), (0, 255))):
        low, high = given
    elif schema.deep_white and whole and from_file:
        low, high = 0, schema.deep_white
    else:
        low, high = extent(values)
        white = _usual_white(low, max(high, 2) if whole else high)
        low, high = (0, white) if white else (low, max(high, low + 1))
    scaled = np.nan_to_num((values - low) * (255 / (high - low)))
    return np.rint(np.clip(scaled, 0, 255)).astype(np.uint8)


def _usual_white(low: float, high: float) -> int | None:
    fitting = (w for w in _USUAL_WHITES if low >= -_OVERSHOOT * w and high <= (1 + _OVERSHOOT) * w)
    return next(fitting, None)
