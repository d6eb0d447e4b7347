"""The inverted residual blocks that MobileNetV3 and EfficientNet consist of."""

from typing import NamedTuple

from keras import KerasTensor, layers

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    linear,
    normalized_convolution,
)


class InvertedResiduals(NamedTuple):
    """Applies the layers of one `timm` checkpoint.

    Attributes:
        weights: The checkpoint's weights.
        gate_activations: The two activations of a squeeze-and-excitation gate.
        from_tensorflow: Whether the weights were trained in TensorFlow, which pads strided
            convolutions differently and has another epsilon in its batch normalisation.
    """

    weights: Weights
    gate_activations: tuple[str, str]
    from_tensorflow: bool

    def convolution(
        self, inputs: KerasTensor, name: str, norm: str, activation: str | None, stride: int = 1
    ) -> KerasTensor:
        return normalized_convolution(
            inputs, self.weights, name, norm, activation, stride, self.from_tensorflow
        )

    def stage(self, x: KerasTensor, stage: int, activation: str, stride: int) -> KerasTensor:
        for number, name in enumerate(block_names(self.weights, f"blocks.{stage}")):
            x = self._block(x, name, activation, 1 if number else stride)
        return x

    def _block(self, inputs: KerasTensor, name: str, activation: str, stride: int) -> KerasTensor:
        """Applies one block, with squeeze-and-excitation if the checkpoint has it."""
        weights, (inner, outer) = self.weights, self.gate_activations
        expands = f"{name}.conv_pwl.weight" in weights
        parts = ("conv_pw", "conv_dw", "conv_pwl") if expands else ("conv_dw", "conv_pw")
        x = inputs
        for number, part in enumerate(parts, start=1):
            last = number == len(parts)
            if last and f"{name}.se.conv_reduce.weight" in weights:
                gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
                gate = linear(gate, weights, f"{name}.se.conv_reduce", inner)
                x = x * linear(gate, weights, f"{name}.se.conv_expand", outer)
            names = f"{name}.{part}", f"{name}.bn{number}"
            x = self.convolution(
                x, *names, None if last else activation, stride if "dw" in part else 1
            )
        return x + inputs if stride == 1 and x.shape == inputs.shape else x
