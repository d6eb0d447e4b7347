"""Saves a command the seconds that Python would spend on work that it does not need."""

import atexit
import gc
import sys

# Keras imports these if it can, for its audio loader, its galleries and its notebook displays.
_UNUSED_MODULES = ("scipy.signal", "matplotlib.pyplot", "IPython")
_ALLOCATIONS_PER_COLLECTION = 100_000


def skip_unused_imports() -> None:
    """Makes those modules look as if they were not installed."""
    for name in _UNUSED_MODULES:
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]


def collect_garbage_rarely() -> None:
    """Importing TensorFlow creates a million objects, which every full collection walks through."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    atexit.register(gc.freeze)  # The interpreter would collect several times as it exits.
