"""The class names as a prior: they help where they fit, and cost nothing where they do not."""

import json

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.blocks import ClassNames, FeatureBlock
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Examples
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.backbones.class_names import as_words, class_name_embeddings
from keras_ensembles.encoders.backbones.loading import load_backbone
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.members.probes.zero_shot_ridge import ZeroShotRidge
from keras_ensembles.selection.comparison import Comparison
from keras_ensembles.selection.steps import prepare
from keras_ensembles.targets.heads import Softmax

CENTRES = np.random.default_rng(0).normal(size=(8, 64))


def embedded(per_class, seed):
    labels = np.repeat(range(8), per_class)
    noise = np.random.default_rng(seed).normal(0, 2.5, (len(labels), 64))
    return Examples.from_array(
        (CENTRES[labels] + noise).astype("f"), labels, groups=np.arange(len(labels))
    )


def named(order):
    names = ClassNames(tuple("abcdefgh"), CENTRES[order].T.astype("f"))
    return (FeatureBlock("embedding", (64,), class_names=names),)


def accuracy(member, seed):
    train, test, head = embedded(2, seed), embedded(50, 99), Softmax()
    examples = Examples.from_array(
        train.inputs, head.regression_targets(train.labels, 8), groups=train.groups
    )
    return np.mean(
        member.apply(member.solve(examples, head, 0), test.inputs).argmax(1) == test.labels
    )


@pytest.mark.parametrize("seed", range(4))
def test_right_names_gain_and_wrong_ones_change_nothing(seed):
    plain = accuracy(Ridge(samples.blocks(64)), seed)
    assert accuracy(ZeroShotRidge(named(np.arange(8))), seed) > plain + 0.15
    assert accuracy(ZeroShotRidge(named(np.roll(range(8), 1 + seed))), seed) == plain


def test_it_joins_at_any_size_if_the_names_are_words(monkeypatch):
    monkeypatch.setattr(Comparison, "loses_nothing", lambda *_: False)

    def joins(per_class, as_numbers=False, names=("cat", "dog", "7"), **settings):
        images, labels = samples.pictures(per_class, 0)
        labels = labels + np.linspace(0, 0.5, len(labels)) if as_numbers else np.take(names, labels)
        data = prepare((images, labels), Settings(recipe="pretrained", image_size=32, **settings))
        return any(block.class_names for block in data.preprocessor.blocks)

    assert joins(60) and joins(4, names=tuple("猫犬鳥")) and not joins(4, use_names=False)
    assert not joins(4, names=("0", "1", "2")) and not joins(4, names=("A", "B2", "good"))
    assert not joins(8, as_numbers=True, target="number")
    with pytest.raises(InputError, match=samples.as_keywords("--use_names is for classes")):
        joins(8, as_numbers=True, target="number", use_names=True)


def test_a_run_with_names_resumes_and_exports_without_the_text_encoder(photos, tmp_path):
    ensemble = keras_ensembles.train(photos, tmp_path, use_names=True, image_size=32)
    config = json.loads((tmp_path / "config.json").read_text())
    assert [x["name"] for x in config["preprocessing"]["backbones"]][-1] == "siglip-base"
    again = keras_ensembles.train(photos, tmp_path, image_size=32)
    assert again.metrics["accuracy"] == ensemble.metrics["accuracy"]
    for format in ("tflite", "onnx"):
        assert keras_ensembles.load(tmp_path).export(tmp_path / format, format) < 0.01


def test_names_are_read_as_words_and_any_text_is_taken(zero_shot_checkpoint):
    given = ["03_AnnualCrop", "sea-lake", "7", "007 2"]
    assert list(map(as_words, given)) == ["annual crop", "sea lake", "7", "007 2"]
    given, spoken = (
        ["c", "C++", "c#", "A-", "1+"],
        ["c", "c plus plus", "c sharp", "a minus", "1 plus"],
    )
    assert list(map(as_words, given)) == spoken
    vectors = class_name_embeddings(
        find_checkpoint(str(zero_shot_checkpoint)), ["", "x " * 500, "[SEP]", "请"]
    )
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=0), 1, atol=1e-5)


@pytest.mark.downloads
def test_real_weights_know_cifar_10_by_its_names():
    with np.load(samples.real_data("cifar10.npz")) as stored:
        images, labels = stored["x_test"][:10], stored["y_test"][:10]
        names = stored["class_names"][np.unique(labels)].tolist()
    try:
        reader = find_checkpoint("siglip2-base")
    except InputError as error:
        pytest.skip(str(error))
    embeddings = load_backbone(reader, 32, 224, 0).compute(images)[:, -768:]
    guesses = (embeddings @ class_name_embeddings(reader, names)).argmax(axis=1)
    assert np.mean(np.unique(labels)[guesses] == labels) >= 0.8
