"""Backbones that a repository's or a folder's config describes."""

import dataclasses
import json

import huggingface_hub
import made_up_weights
import numpy as np
import pytest
import samples
from safetensors.numpy import load_file, save_file

from keras_ensembles import InputError
from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.config.settings import Settings
from keras_ensembles.encoders.backbones.checkpoints import file_digest
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.encoders.backbones.sources import find_backbone

# For each repository, this holds 16 evenly spaced last features of `samples.waves`, from `timm`.
REFERENCE = json.loads((samples.ROOT / "tests/fixtures/hub_features.json").read_text("utf-8"))
PREPROCESSING = {"input_size": [3, 32, 32], "mean": [0.5] * 3, "std": [0.25] * 3}


def resnet():
    shapes = {"conv1": (4, 3, 7, 7), "bn1": (4,)}
    for stage in range(1, 5):
        name = f"layer{stage}.0"
        shapes |= {f"{name}.conv{x}": (4, 4, 3, 3) for x in (1, 2)}
        shapes |= {f"{name}.{x}": (4,) for x in ("bn1", "bn2", "downsample.1")}
        shapes[f"{name}.downsample.0"] = (4, 4, 1, 1)
    norms = [name for name, shape in shapes.items() if len(shape) == 1]
    return shapes, {f"{name}.running_{x}": (4,) for name in norms for x in ("mean", "var")}


def folder_of(path, config, family=resnet):
    made_up_weights.write(path, family, convolution_biases=False)
    (path / "config.json").write_text(json.dumps(config))
    return str(path)


def loaded(source):
    checkpoint = find_backbone(source, Settings())
    size = checkpoint.backbone.image_size
    return load_backbone(checkpoint, size, size, 0)


@pytest.mark.downloads
@pytest.mark.parametrize("repository", REFERENCE)
def test_real_weights_give_the_features_of_timm(repository):
    try:
        backbone = loaded(repository)
    except InputError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip(str(error))
    last = backbone.compute(samples.waves(224)[None])[0, -backbone.record["widths"][-1] :]
    np.testing.assert_allclose(last[:: len(last) // 16][:16], REFERENCE[repository], atol=1e-4)


def test_the_config_decides_the_preprocessing_and_both_engines_agree(tmp_path):
    plain, doubled = (
        loaded(folder_of(tmp_path / str(std), {"architecture": "resnet18", "pretrained_cfg": x}))
        for std in (1, 2)
        for x in [PREPROCESSING | {"mean": [0] * 3, "std": [std] * 3}]
    )
    assert plain.identity != doubled.identity and plain.record["side"] == 32
    images = samples.waves(32)[None] // 2
    features = plain.compute(images)
    np.testing.assert_allclose(features, doubled.compute(2 * images), atol=1e-5)
    in_tensorflow = plain.model
    np.testing.assert_allclose(features, np.hstack(in_tensorflow(images.astype("f"))), atol=1e-5)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"architecture": "swin_tiny_patch4_window7_224"}, "is a swin_tiny.*supported families"),
        ({"architecture": "resnet18", "model_args": {"act_layer": "gelu"}}, "changes act_layer"),
        ({"architecture": "resnet18"}, "incomplete or damaged"),
        ({"model_type": "bert"}, "is a bert model"),
        ({"model_type": "vit", "auto_map": {"AutoModel": "own.Model"}}, "never run"),
        ({"model_type": "vit", "hidden_act": "relu"}, "has hidden_act=relu"),
        ({"model_type": "resnet"}, "preprocessor_config.json is missing"),
        ({"architecture": "convnext_nano", "pretrained_cfg": PREPROCESSING}, "not laid out"),
    ],
)
def test_any_other_network_is_refused(config, message, tmp_path):
    with pytest.raises(InputError, match=message):
        loaded(folder_of(tmp_path, config))


def test_a_layer_that_would_be_skipped_is_refused(tmp_path):
    def with_gate():
        shapes, plain = resnet()
        return shapes | {"layer1.0.se.fc1": (2, 4)}, plain

    config = {"architecture": "resnet18", "pretrained_cfg": PREPROCESSING}
    with pytest.raises(InputError, match=r"also has layer1\.0\.se"):
        loaded(folder_of(tmp_path, config, with_gate))


@pytest.mark.parametrize(
    ("family", "config"),
    [
        (made_up_weights.mobilenet_v3, {"architecture": "mobilenetv3_large_100"}),
        (made_up_weights.convnext, {"architecture": "convnext_tiny"}),
        (made_up_weights.dinov2, {"model_type": "dinov2", "hidden_size": 384, "patch_size": 14}),
        (made_up_weights.siglip, {"model_type": "siglip"}),
    ],
)
def test_the_config_decides_for_a_built_in_architecture_too(tmp_path, family, config):
    if "architecture" in config:
        config = config | {"pretrained_cfg": PREPROCESSING}
    else:
        given = {"size": {"height": 32}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(given))
    folder = folder_of(tmp_path, config | {"num_attention_heads": 2}, family)
    found = find_backbone(folder, Settings()).backbone
    assert (found.image_size, found.mean, found.std) == (32, (0.5,) * 3, (0.25,) * 3)


def test_only_an_exact_copy_of_a_built_in_backbone_keeps_its_size(tmp_path, monkeypatch):
    built_in = BACKBONES["convnext-tiny"]
    published = {"input_size": [3, 224, 224], "mean": built_in.mean, "std": built_in.std}
    for given, size in ((published, 128), (published | {"mean": [0.5] * 3}, 224)):
        config = {"architecture": "convnext_tiny", "pretrained_cfg": given}
        folder = folder_of(tmp_path, config, made_up_weights.convnext)
        copied = dataclasses.replace(built_in, sha256=file_digest(tmp_path / "model.safetensors"))
        monkeypatch.setitem(BACKBONES, "convnext-tiny", copied)
        found = find_backbone(folder, Settings()).backbone
        assert (found.image_size, found.mean) == (size, tuple(given["mean"]))


def test_a_dinov2_classifier_gives_the_features_of_its_backbone(tmp_path):
    config = {"model_type": "dinov2", "hidden_size": 384, "patch_size": 14}
    folder = folder_of(tmp_path, config | {"num_attention_heads": 2}, made_up_weights.dinov2)
    given = {"size": {"height": 28}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(given))
    made_up_weights.write(tmp_path, made_up_weights.dinov2)
    expected = loaded(folder).compute(samples.waves(28)[None])
    weights = {f"dinov2.{k}": x for k, x in load_file(tmp_path / "model.safetensors").items()}
    save_file(weights | {"classifier.bias": np.zeros(2, "f")}, tmp_path / "model.safetensors")
    np.testing.assert_allclose(loaded(folder).compute(samples.waves(28)[None]), expected)


def test_a_cached_repository_is_looked_up_again(tmp_path, monkeypatch):
    for commit in ("old", "new"):
        folder_of(tmp_path / commit, {"architecture": "resnet18", "pretrained_cfg": PREPROCESSING})

    def cached(repository, file, revision):
        return str(tmp_path / (revision or "old") / file)

    def on_the_hub(repository, file, revision):
        return str(tmp_path / (revision or "new") / file)

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", cached)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", on_the_hub)
    assert find_backbone("someone/resnet", Settings()).revision == "new"
