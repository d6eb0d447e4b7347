"""The signatures that every export has: the encoders' adapters, then the predictor's own graph."""

import dataclasses
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf

from keras_ensembles.encoders.export_adapter import DEFAULT_SIGNATURE, InputSignature
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE, Outputs
from keras_ensembles.targets.rules import Rules


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `export`.

    Attributes:
        coverage: The coverage of the prediction sets or intervals.
        unfamiliarity: Whether to include the out-of-distribution score.
        label: Whether to include the label as text. None leaves that to the format.
        quantize: Whether to store 8-bit weights.
        rules: The decision rules, each of which adds its output.
        lineage: The run's `version` and `parent`.
    """

    coverage: float = DEFAULT_COVERAGE
    unfamiliarity: bool = True
    label: bool | None = None
    quantize: bool = False
    rules: Rules = Rules()
    lineage: Mapping[str, str] = dataclasses.field(default_factory=dict)

    def text_outputs(self, output_names: Collection[str]) -> list[str]:
        """Returns the outputs that name a class. Each has its index in `NAME_index`."""
        return [x for x in ("label", "decision") if self.label and f"{x}_index" in output_names]


class Signature(NamedTuple):
    function: Callable[..., Outputs]
    specs: list[tf.TensorSpec]


class ExportGraph:
    """A predictor as an export has it. A `portable` one uses only ONNX's and TFLite's ops."""

    def __init__(self, predictor: Predictor, options: Options, portable: bool) -> None:
        self.predictor, self.options, self._portable = predictor, options, portable
        predictor.get_model()  # A model cannot be loaded inside a trace.
        self._adapters = predictor.preprocessor.export_adapters(predictor.schema, portable)

    def signatures(self) -> dict[str, Signature]:
        """Returns each signature by name. They differ only in how some inputs are passed."""
        by_adapter = [adapter.signatures() for adapter in self._adapters]
        # The part after the encoders is traced once, so that the signatures share its weights.
        traced = tf.function(lambda *arguments: self._predict(*arguments), autograph=False)
        predict = self._predict if self._portable else traced
        return {
            name: _signature([x.get(name, x[DEFAULT_SIGNATURE]) for x in by_adapter], predict)
            for name in dict.fromkeys(itertools.chain(*by_adapter))
        }

    def feed(self, rows: pd.DataFrame, signature: str = DEFAULT_SIGNATURE) -> dict[str, np.ndarray]:
        """Returns the arguments with which a client would pass these rows."""
        arguments = (adapter.feed(rows, signature) for adapter in self._adapters)
        return {name: value for part in arguments for name, value in part.items()}

    def string_patterns(self) -> dict[str, dict[int, str]]:
        """Returns the regular expressions of each string input of a portable export."""
        return {k: x for adapter in self._adapters for k, x in adapter.string_patterns().items()}

    def attachments(self) -> dict[str, str]:
        """Returns the files that a client needs to prepare inputs, by name."""
        return {k: x for adapter in self._adapters for k, x in adapter.attachments().items()}

    def _predict(
        self, features: Mapping[str, tf.Tensor], out_of_range: Sequence[tf.Tensor]
    ) -> Outputs:
        target, options = self.predictor.target, self.options
        thresholds = target.thresholds(options.coverage).astype(np.float32)
        outputs = self.predictor.graph(features, thresholds, out_of_range, options.unfamiliarity)
        del outputs["member_scores"]
        outputs |= options.rules.graph(outputs)
        for name in options.text_outputs(outputs):
            outputs[name] = tf.gather(tf.constant(target.names), outputs[f"{name}_index"])
        if "decision_index" in outputs and not options.label:
            outputs["decision"] = tf.identity(outputs["decision_index"])
        return outputs


def _signature(parts: Sequence[InputSignature], predict: Callable[..., Outputs]) -> Signature:
    def function(*tensors: tf.Tensor) -> Outputs:
        remaining, features, out_of_range = iter(tensors), dict[str, tf.Tensor](), list[tf.Tensor]()
        outputs: Outputs = {}
        for part in parts:
            encoded = part.encode(*itertools.islice(remaining, len(part.specs)))
            features |= encoded.features
            out_of_range += encoded.out_of_range
            outputs |= encoded.outputs
        return predict(features, out_of_range) | outputs

    return Signature(function, [spec for part in parts for spec in part.specs])
