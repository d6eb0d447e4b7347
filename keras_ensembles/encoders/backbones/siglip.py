"""Builds SigLIP's image and text encoders (Zhai et al., 2023) from a `transformers` checkpoint."""

import keras
import numpy as np
from keras import KerasTensor, layers, ops

from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    convolution,
    layer_norm,
    linear,
    pair,
)
from keras_ensembles.encoders.backbones.transformers import (
    add_constant,
    attention,
    resized_positions,
)

# These are the prefixes of the two encoders' weights.
IMAGES = "vision_model"
TEXT = "text_model"


def features(images: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """Returns the mean patch token at 1/2 and 3/4 of the depth, and then the image embedding."""
    kernel, bias = pair(weights, f"{IMAGES}.embeddings.patch_embedding")
    patches = convolution(images, kernel, bias, stride=kernel.shape[-1], padded=False)
    _, rows, columns, width = patches.shape
    positions = resized_positions(
        weights[f"{IMAGES}.embeddings.position_embedding.weight"], rows, columns
    )
    states = _hidden_states(
        add_constant(layers.Reshape((rows * columns, width))(patches), positions), weights, IMAGES
    )
    middle = (states[len(states) * quarters // 4 - 1] for quarters in (2, 3))
    normed = [layer_norm(x, weights, f"{IMAGES}.post_layernorm") for x in (*middle, states[-1])]
    embedding = layers.UnitNormalization()(_attention_pool(normed[-1], weights))
    return [*(ops.mean(x, axis=1) for x in normed[:-1]), embedding]


def text_model(weights: Weights) -> keras.Model:
    """Builds the text encoder, which maps a text's token embeddings to its embedding."""
    positions = weights[f"{TEXT}.embeddings.position_embedding.weight"]
    token_embeddings = keras.Input(positions.shape)
    last = _hidden_states(add_constant(token_embeddings, positions), weights, TEXT)[-1][:, -1]
    normed = layer_norm(last, weights, f"{TEXT}.final_layer_norm")
    return keras.Model(token_embeddings, linear(normed, weights, f"{TEXT}.head"))


def _hidden_states(x: KerasTensor, weights: Weights, tower: str) -> list[KerasTensor]:
    """Returns the hidden states after each transformer block."""
    states = []
    for name in block_names(weights, f"{tower}.encoder.layers"):
        normed = layer_norm(x, weights, f"{name}.layer_norm1")
        attended = attention(normed, normed, weights, [f"{name}.self_attn.{p}_proj" for p in "qkv"])
        x += linear(attended, weights, f"{name}.self_attn.out_proj")
        x += _mlp(layer_norm(x, weights, f"{name}.layer_norm2"), weights, f"{name}.mlp")
        states.append(x)
    return states


def _attention_pool(tokens: KerasTensor, weights: Weights) -> KerasTensor:
    """Applies attention pooling, in which one learned token attends to the patches."""
    head = f"{IMAGES}.head"
    projections: dict[str, np.ndarray] = {}
    for kind in ("weight", "bias"):
        query, key, value = np.split(weights[f"{head}.attention.in_proj_{kind}"], 3)
        projections |= {f"q.{kind}": query, f"k.{kind}": key, f"v.{kind}": value}
    probe = add_constant(layers.ZeroPadding1D((1, 0))(tokens)[:, :1], weights[f"{head}.probe"])
    attended = attention(probe, tokens, projections, list("qkv"))[:, 0]
    x = linear(attended, weights, f"{head}.attention.out_proj")
    return x + _mlp(layer_norm(x, weights, f"{head}.layernorm"), weights, f"{head}.mlp")


def _mlp(inputs: KerasTensor, weights: Weights, name: str) -> KerasTensor:
    x = linear(inputs, weights, f"{name}.fc1")
    return linear(ops.gelu(x, approximate=True), weights, f"{name}.fc2")
