"""SigLIP's two transformers (Zhai et al., 2023), from a checkpoint of `transformers`."""

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    convolution,
    layer_norm,
    linear,
    numbered,
    pair,
)
from keras_ensembles.encoders.backbones.transformers import added, attention, resized_positions

IMAGES, TEXT = "vision_model", "text_model"


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """The mean patch after a half and three quarters of the blocks, and the image's embedding."""
    kernel, bias = pair(weights, f"{IMAGES}.embeddings.patch_embedding")
    patches = convolution(images, kernel, bias, stride=kernel.shape[-1], padded=False)
    _, side, _, width = patches.shape
    positions = resized_positions(weights[f"{IMAGES}.embeddings.position_embedding.weight"], side)
    states = _states(added(layers.Reshape((side**2, width))(patches), positions), weights, IMAGES)
    middle = (states[len(states) * quarters // 4 - 1] for quarters in (2, 3))
    normed = [layer_norm(x, weights, f"{IMAGES}.post_layernorm") for x in (*middle, states[-1])]
    embedding = layers.UnitNormalization()(_pooled(normed[-1], weights))
    return [*(ops.mean(x, axis=1) for x in normed[:-1]), embedding]


def text_model(weights: Weights) -> keras.Model:
    """From the tokens' rows of the embedding table to each text's embedding."""
    positions = weights[f"{TEXT}.embeddings.position_embedding.weight"]
    rows = keras.Input(positions.shape)
    last = _states(added(rows, positions), weights, TEXT)[-1][:, -1]
    normed = layer_norm(last, weights, f"{TEXT}.final_layer_norm")
    return keras.Model(rows, linear(normed, weights, f"{TEXT}.head"))


def _states(x: KerasTensor, weights: Weights, tower: str) -> list[KerasTensor]:
    """After each block."""
    found = []
    for name in numbered(weights, f"{tower}.encoder.layers"):
        normed = layer_norm(x, weights, f"{name}.layer_norm1")
        mixed = attention(normed, normed, weights, [f"{name}.self_attn.{p}_proj" for p in "qkv"])
        x += linear(mixed, weights, f"{name}.self_attn.out_proj")
        x += _mlp(layer_norm(x, weights, f"{name}.layer_norm2"), weights, f"{name}.mlp")
        found.append(x)
    return found


def _pooled(tokens: KerasTensor, weights: Weights) -> KerasTensor:
    """One learnt token attends to the patches."""
    head = f"{IMAGES}.head"
    projections = {
        f"{part}.{kind}": array
        for kind in ("weight", "bias")
        for part, array in zip(
            "qkv", np.split(weights[f"{head}.attention.in_proj_{kind}"], 3), strict=True
        )
    }
    probe = added(layers.ZeroPadding1D((1, 0))(tokens)[:, :1], weights[f"{head}.probe"])
    mixed = attention(probe, tokens, projections, list("qkv"))[:, 0]
    x = linear(mixed, weights, f"{head}.attention.out_proj")
    return x + _mlp(layer_norm(x, weights, f"{head}.layernorm"), weights, f"{head}.mlp")


def _mlp(inputs: KerasTensor, weights: Weights, name: str) -> KerasTensor:
    x = linear(inputs, weights, f"{name}.fc1")
    return linear(ops.gelu(x, approximate=True), weights, f"{name}.fc2")
