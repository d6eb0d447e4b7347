"""What the log keeps of an input, in place of the input itself.

A fingerprint has the signs of random projections of the standardised embedding (SimHash). Similar
inputs share most of their bits. A narrow table gets few bits, so that they do not give its values.
"""

import functools

import numpy as np
import pandas as pd

from keras_ensembles.data.examples import Features
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.outputs import Columns, Outputs

OBSERVED_COLUMNS = ("hash", "fingerprint", "stratum", "margin")
MAX_BITS = 512
_BITS_PER_FEATURE = 2


def observed_columns(
    predictor: Predictor, rows: pd.DataFrame, features: Features, outputs: Outputs
) -> Columns:
    """Returns the `OBSERVED_COLUMNS` of some predicted rows."""
    embedding = predictor.reference.standardise(predictor.preprocessor.embedding(features))
    own = inspector(predictor.target)
    return {
        "hash": input_hashes(predictor, rows, features),
        "fingerprint": [x.tobytes().hex() for x in np.packbits(fingerprints(embedding), axis=1)],
        "stratum": own.stratum_probabilities(outputs).argmax(axis=1),
        "margin": own.margin(outputs),
    }


def input_hashes(predictor: Predictor, rows: pd.DataFrame, features: Features) -> list[str]:
    """Returns the hashes by which labelled examples are matched to logged ones."""
    hashes = predictor.preprocessor.content_hashes(rows, features, predictor.schema)
    return [f"{x:016x}" for x in hashes.tolist()]


def fingerprints(standardised: np.ndarray) -> np.ndarray:
    """Returns the bits, as `[example, bit]`."""
    return np.asarray(standardised.astype(np.float32) @ _directions(standardised.shape[1]) > 0)


def parse_fingerprints(texts: pd.Series) -> np.ndarray:
    """Returns the bits of logged fingerprints."""
    packed = np.frombuffer(bytes.fromhex("".join(texts)), np.uint8).reshape(len(texts), -1)
    return np.unpackbits(packed, axis=1).astype(bool)


@functools.lru_cache(2)
def _directions(width: int) -> np.ndarray:
    """NumPy keeps the stream of `RandomState` the same in every release."""
    bits = min(-(-_BITS_PER_FEATURE * width // 8) * 8, MAX_BITS)
    return np.random.RandomState(0).standard_normal((width, bits)).astype(np.float32)
