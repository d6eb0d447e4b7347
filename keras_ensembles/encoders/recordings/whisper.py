"""Builds the log-mel spectrogram and the first layers of Whisper's encoder (Radford et al., 2023).

Its early layers describe any sound, while the later ones turn to speech.
"""

import re
from pathlib import Path

import numpy as np
import safetensors.numpy
from keras import KerasTensor, layers, ops

from keras_ensembles.config.backbones import Backbone
from keras_ensembles.data.recordings.sound_files import SAMPLE_RATE
from keras_ensembles.encoders.backbones import downloads
from keras_ensembles.encoders.backbones.partial_downloads import download_part
from keras_ensembles.encoders.backbones.torch_layers import (
    Weights,
    block_names,
    gelu,
    layer_norm,
    linear,
    pair,
)
from keras_ensembles.encoders.backbones.transformers import add_constant, attention
from keras_ensembles.encoders.recordings.frames import linear_map, power_spectrum
from keras_ensembles.errors import InputError

_TINY = Backbone(
    "whisper",
    repository="openai/whisper-tiny",
    revision="169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    image_size=0,
    patch_size=0,
    parts=("b794aa76fd3291259a82e794c42174c127eedb4034b38ae07cdc36497a04ecdd",),
)
_PREFIX = "model.encoder."
_USED = re.compile(r"model\.encoder\.(conv|embed|layers\.[01]\.)")
_FRAME, _HOP, _BANDS = 400, 160, 80
_DECADES = 8.0  # The spectrogram reaches this far below a window's loudest value.


def load_weights(source: str) -> Weights:
    """Returns the weights in use, from a folder or a hub repository."""
    is_default, name = source == _TINY.repository, downloads.WEIGHTS_FILE
    revision = _TINY.revision if is_default else None
    advice = (
        f"Check the name and the network. To work offline, pass a folder with its {name} as "
        "--sound_encoder, or pass --sound_encoder=none."
    )
    if (folder := Path(source).expanduser()).is_dir():
        path = folder / name
    elif is_default:
        path = download_part(_TINY, _TINY.parts[0], lambda x: bool(_USED.match(x)), advice)
    else:
        path = downloads.download(source, name, revision, advice)
    try:
        weights = {
            key.removeprefix(_PREFIX): values.astype(np.float32)
            for key, values in safetensors.numpy.load_file(path).items()
            if _USED.match(key)
        }
        pair(weights, "conv1")
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{source} holds no Whisper model in {name}. Pass one such as {_TINY.repository}."
        ) from error
    return weights


def log_mel(windows: KerasTensor, weights: Weights) -> tuple[KerasTensor, KerasTensor]:
    """Returns the spectrogram as `[window, frame, band]`, and which frames are not all zero."""
    bands = weights["conv1.weight"].shape[1] if weights else _BANDS
    padded = ops.pad(windows, [[0, 0], [_FRAME // 2, _FRAME // 2 - 1]])
    frames = ops.extract_sequences(padded, _FRAME, _HOP)
    power = linear_map(power_spectrum(frames), _mel_filters(bands))
    levels = ops.log(ops.maximum(power, 1e-10)) / np.log(10).item()
    levels = ops.maximum(levels, ops.max(levels, axis=(1, 2), keepdims=True) - _DECADES)
    present = ops.cast(ops.max(ops.abs(frames), axis=2, keepdims=True) > 0, "float32")
    return (levels + 4.0) / 4.0, present


def hidden_states(spectrogram: KerasTensor, weights: Weights) -> list[KerasTensor]:
    """Returns each layer's output, which has half as many frames as the spectrogram."""
    x = _convolution(_convolution(spectrogram, weights, "conv1", 1), weights, "conv2", 2)
    x, states = add_constant(x, weights["embed_positions.weight"][: x.shape[1]]), []
    for name in block_names(weights, "layers"):
        weights = {**weights, f"{name}.self_attn.k_proj.bias": np.zeros(x.shape[-1], np.float32)}
        normed = layer_norm(x, weights, f"{name}.self_attn_layer_norm", 1e-5)
        projections = [f"{name}.self_attn.{part}_proj" for part in "qkv"]
        attended = attention(normed, normed, weights, projections)
        x = x + linear(attended, weights, f"{name}.self_attn.out_proj")
        normed = layer_norm(x, weights, f"{name}.final_layer_norm", 1e-5)
        x = x + linear(gelu(linear(normed, weights, f"{name}.fc1")), weights, f"{name}.fc2")
        states.append(x)
    return states


def _convolution(inputs: KerasTensor, weights: Weights, name: str, stride: int) -> KerasTensor:
    """Applies a `Conv1d` of size 3 as a matrix product, which is quick at any batch size."""
    kernel, bias = pair(weights, name)
    padded, length = layers.ZeroPadding1D(1)(inputs), inputs.shape[1]
    taps = ops.concatenate([padded[:, x : x + length : stride] for x in range(3)], axis=-1)
    return gelu(linear_map(taps, kernel.transpose(2, 1, 0).reshape(-1, len(bias)), bias))


def _mel_filters(bands: int) -> np.ndarray:
    """Returns triangles of equal area on Slaney's scale, which is linear up to 1 kHz."""
    growth = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / growth, bands + 2)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(growth * (mels - 15)))
    frequencies = np.fft.rfftfreq(_FRAME, 1 / SAMPLE_RATE)
    triangles = [np.interp(frequencies, corners[x : x + 3], (0, 1, 0)) for x in range(bands)]
    return np.asarray(np.column_stack(triangles) * 2 / (corners[2:] - corners[:-2]))
