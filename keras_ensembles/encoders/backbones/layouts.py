"""Renames a checkpoint's weights to the names that its family's module reads.

Convolutional networks are read by `timm`'s names, and transformers by those of DINOv2 in
`transformers`.
"""

import re
from collections.abc import Callable

import numpy as np

from keras_ensembles.encoders.backbones.torch_layers import Weights

_Rename = tuple[str, str | Callable[[re.Match[str]], str]]

# Each layout has regular expressions with their replacements, which are applied in this order.
_RENAMES: dict[str, list[_Rename]] = {
    "": [],
    "timm vit": [
        (r"^cls_token", "embeddings.cls_token"),
        (r"^pos_embed", "embeddings.position_embeddings"),
        (r"^patch_embed\.proj", "embeddings.patch_embeddings.projection"),
        (r"^blocks\.", "encoder.layer."),
        (r"\.attn\.proj", ".attention.output.dense"),
        (r"\.ls(\d)\.gamma", r".layer_scale\1.lambda1"),
        (r"^norm\.", "layernorm."),
    ],
    "transformers vit": [
        (r"^(vit|dinov2)\.", ""),
        (r"layernorm_before", "norm1"),
        (r"layernorm_after", "norm2"),
        (r"intermediate\.dense", "mlp.fc1"),
        (r"(\d)\.output\.dense", r"\1.mlp.fc2"),
    ],
    "transformers resnet": [
        (r"^resnet\.", ""),
        (r"^embedder\.embedder", "layer.0"),
        (r"^encoder\.stages\.(\d)\.layers", lambda x: f"layer{int(x[1]) + 1}"),
        (r"layer\.(\d)\.convolution", lambda x: f"conv{int(x[1]) + 1}"),
        (r"layer\.(\d)\.normalization", lambda x: f"bn{int(x[1]) + 1}"),
        (r"shortcut\.convolution", "downsample.0"),
        (r"shortcut\.normalization", "downsample.1"),
    ],
    "transformers convnext": [
        (r"^(convnext\.)?(encoder\.)?", ""),
        (r"^embeddings\.patch_embeddings", "stem.0"),
        (r"^embeddings\.layernorm", "stem.1"),
        (r"^layernorm", "head.norm"),
        (r"downsampling_layer", "downsample"),
        (r"\.layers\.", ".blocks."),
        (r"dwconv", "conv_dw"),
        (r"layernorm", "norm"),
        (r"pwconv", "mlp.fc"),
        (r"layer_scale_parameter", "gamma"),
    ],
}


def renamed(weights: Weights, layout: str) -> dict[str, np.ndarray]:
    """Returns the weights under their new names, with any joint attention projection split."""
    result = {}
    for name, array in weights.items():
        for pattern, replacement in _RENAMES[layout]:
            name = re.sub(pattern, replacement, name)
        if ".attn.qkv." in name:
            for part, third in zip(("query", "key", "value"), np.split(array, 3), strict=True):
                result[name.replace("attn.qkv", f"attention.attention.{part}")] = third
        else:
            result[name] = array
    return result
