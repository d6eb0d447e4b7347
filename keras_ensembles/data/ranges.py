"""Blurs the ends of a range. Each is one example's value, which an export must not hold."""

import math

_STEPS = 8


def rounded_outward(low: float, high: float) -> tuple[float, float]:
    """Widens a range to multiples of a step that is an eighth to a quarter of its length."""
    if not 0 < high - low < math.inf:
        return low, high
    step = 2.0 ** math.ceil(math.log2((high - low) / _STEPS))
    return math.floor(low / step) * step, math.ceil(high / step) * step
