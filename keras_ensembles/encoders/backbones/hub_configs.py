"""Reads a network's family and preprocessing from the config files of `timm` or `transformers`.

The files are only read as data. Anything that would change the features, and that the family's
module does not implement, is refused.
"""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.backbones import Backbone
from keras_ensembles.errors import InputError

CONFIG_FILE = "config.json"
PREPROCESSOR_FILE = "preprocessor_config.json"
_SUPPORTED = (
    "The supported families are ResNet, ConvNeXt, ViT and DINOv2 from timm or transformers, and "
    "EfficientNet and MobileNetV3 from timm. Pass any other network as a Keras model."
)


class _TimmFamily(NamedTuple):
    """The named groups of `pattern` give the patch size, or options of the family's module."""

    pattern: str
    module: str
    patch_size: int = 1
    layout: str = ""


class _TransformersFamily(NamedTuple):
    """`required` has the only supported value of some keys, which is also their default."""

    module: str
    layout: str
    required: dict[str, object]
    epsilon: float | None = None


_TIMM_FAMILIES = (
    _TimmFamily(r"resnet(18|26|34|50|101|152|200)d?|wide_resnet(50|101)_2", "resnet", 32),
    _TimmFamily(r"(?P<from_tensorflow>tf_)?efficientnet_b[0-8]", "efficientnet"),
    _TimmFamily(
        r"(?P<from_tensorflow>tf_)?mobilenetv3_(?P<size>large|small)_\d{3}", "mobilenet_v3"
    ),
    _TimmFamily(r"convnext_(atto|femto|pico|nano|tiny|small|base|large|xlarge)", "convnext", 32),
    _TimmFamily(
        r"vit_(tiny|small|base|large)_patch(?P<patch_size>\d+)_(224|384|dinov2)",
        "dinov2",
        layout="timm vit",
    ),
)
_VIT = {"hidden_act": "gelu", "qkv_bias": True, "use_swiglu_ffn": False}
_RESNET = {
    "hidden_act": "relu",
    "downsample_in_first_stage": False,
    "downsample_in_bottleneck": False,
}
_TRANSFORMERS_FAMILIES = {
    "resnet": _TransformersFamily("resnet", "transformers resnet", _RESNET),
    "convnext": _TransformersFamily(
        "convnext", "transformers convnext", {"hidden_act": "gelu", "patch_size": 4}, 1e-12
    ),
    "vit": _TransformersFamily("dinov2", "transformers vit", _VIT, 1e-12),
    "dinov2": _TransformersFamily("dinov2", "transformers vit", _VIT, 1e-6),
}


def backbone_from_config(source: str, read: Callable[[str], dict[str, object]]) -> Backbone:
    """Describes the network of a repository or a folder, whose JSON files `read` returns."""
    config = read(CONFIG_FILE)
    with _reporting_damage(source):
        network = (_from_timm if "architecture" in config else _from_transformers)(source, config)
    return with_preprocessing(network, source, config, read)


def with_preprocessing(
    backbone: Backbone, source: str, config: JsonObject, read: Callable[[str], JsonObject]
) -> Backbone:
    """Returns the backbone with the image size, mean and deviation that its config files give."""
    with _reporting_damage(source):
        if "architecture" in config or "pretrained_cfg" in config:
            given = config["pretrained_cfg"]
            size, mean, std = given["input_size"][-1], given["mean"], given["std"]
        else:
            size, mean, std = _transformers_preprocessing(read(PREPROCESSOR_FILE))
        if len(mean) != 3 or len(std) != 3:
            raise _refusal(source, "does not take colour images")
        if min(size, backbone.patch_size, *std) <= 0:
            raise ValueError("a size or a standard deviation is not positive")
        return dataclasses.replace(
            backbone, image_size=int(size), mean=tuple(map(float, mean)), std=tuple(map(float, std))
        )


@contextlib.contextmanager
def _reporting_damage(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"The config of {source} is incomplete or damaged ({type(error).__name__}: {error}). "
            "Use the publisher's files."
        ) from error


def _from_timm(source: str, config: JsonObject) -> Backbone:
    architecture = config["architecture"]
    matches = ((x, re.fullmatch(x.pattern, architecture)) for x in _TIMM_FAMILIES)
    family, match = next((pair for pair in matches if pair[1]), (None, None))
    if family is None or match is None:
        raise _refusal(source, f"is a {architecture}")
    if changed := sorted(config.get("model_args", {}).keys() - {"img_size", "num_classes"}):
        raise _refusal(source, f"changes {', '.join(changed)} of {architecture}")
    options: JsonObject = match.groupdict()
    if "from_tensorflow" in options:
        options["from_tensorflow"] = bool(options["from_tensorflow"])
    return Backbone(
        family.module,
        repository=source,
        image_size=0,
        patch_size=int(options.pop("patch_size", family.patch_size)),
        layout=family.layout,
        options=tuple(options.items()),
    )


def _from_transformers(source: str, config: JsonObject) -> Backbone:
    kind = config.get("model_type")
    if kind not in _TRANSFORMERS_FAMILIES:
        raise _refusal(source, f"is a {kind} model" if kind else "names no architecture")
    if "auto_map" in config:
        raise _refusal(source, "needs code of its own, which is never run")
    family = _TRANSFORMERS_FAMILIES[kind]
    for key, value in family.required.items():
        if config.get(key, value) != value:
            raise _refusal(source, f"has {key}={config[key]}")
    options: JsonObject = {}
    if family.epsilon:
        options["epsilon"] = float(config.get("layer_norm_eps", family.epsilon))
    is_transformer = family.module == "dinov2"
    if is_transformer:
        options["heads"] = int(config["num_attention_heads"])
    return Backbone(
        family.module,
        repository=source,
        image_size=0,
        patch_size=int(config["patch_size"]) if is_transformer else 32,
        layout=family.layout,
        options=tuple(options.items()),
    )


def _transformers_preprocessing(
    preprocessing: JsonObject,
) -> tuple[int, list[float], list[float]]:
    """Returns the image size, and the mean and the deviation of pixels from 0 to 1."""
    size = preprocessing["crop_size" if preprocessing.get("do_center_crop") else "size"]
    if isinstance(size, dict):
        size = size.get("height") or size["shortest_edge"]
    white = 255.0
    if preprocessing.get("do_rescale", True):
        white *= preprocessing.get("rescale_factor", 1 / 255)
    mean, std = [0.0] * 3, [1.0] * 3
    if preprocessing.get("do_normalize", True):
        mean, std = preprocessing["image_mean"], preprocessing["image_std"]
    return size, [x / white for x in mean], [x / white for x in std]


def _refusal(source: str, reason: str) -> InputError:
    return InputError(f"{source} cannot be a backbone, since it {reason}. {_SUPPORTED}")
