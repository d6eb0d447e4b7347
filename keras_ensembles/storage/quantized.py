"""Gives a stored run a predictor with 8-bit networks, whose copies the user's cache keeps."""

import dataclasses
from collections.abc import Iterable

import pandas as pd

from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.quantized import NOTHING_TO_QUANTIZE, check_changes
from keras_ensembles.storage.compiled import CompiledFile
from keras_ensembles.targets.outputs import concatenate_outputs

_log = get_logger(__name__)


def quantize_networks(
    predictor: Predictor, original: Predictor, samples: Iterable[pd.DataFrame]
) -> None:
    """Changes `predictor`. The first time, it is compared with the `original` on the samples."""
    copies = {
        x: dataclasses.replace(x.stored, stem=f"{x.stored.stem}_int8")
        for x in predictor.functions
        if x.is_heavy and isinstance(x.stored, CompiledFile)
    }
    if not copies:
        raise InputError(NOTHING_TO_QUANTIZE)
    if not (missing := [x for x, copy in copies.items() if not x.use(copy.read())]):
        return
    _log.info("Quantizing the run. This is done once.")
    synthetic = predictor.preprocessor.synthetic_inputs()
    contents = {
        x: x.quantized(lambda: list(map(predictor.preprocessor.encode, synthetic))) for x in missing
    }
    for function, content in contents.items():
        function.use(content)
    batches = (real := list(samples)) or synthetic
    expected, actual = (
        concatenate_outputs(
            [
                x.predict_inputs(
                    rows, features=x.preprocessor.encode(rows, use_cache=x is original)
                )
                for rows in batches
            ]
        )
        for x in (original, predictor)
    )
    check_changes(predictor.target, expected, actual, are_real=bool(real))
    for function, content in contents.items():
        copies[function].write(content)
