"""Which pre-trained encoders are accepted, and what a failed download says."""

import errno
import json
import logging
import shutil
import unicodedata

import huggingface_hub
import pytest
import tensorflow as tf
from huggingface_hub.errors import EntryNotFoundError
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_ensembles import InputError
from keras_ensembles.config.backbones import BACKBONES
from keras_ensembles.data.tables.free_text import read_text
from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
from keras_ensembles.encoders.text import sentences
from keras_ensembles.encoders.text.normalisation import normalised


def failure_of(name, error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    monkeypatch.setattr(huggingface_hub, "HfFileSystem", fail)
    with pytest.raises(InputError) as raised:
        find_checkpoint(name)
    return str(raised.value)


def test_a_failed_download_gives_its_size_and_the_advice_for_its_cause(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "keras_ensembles")
    offline = failure_of("mobilenetv3-large", ConnectionError(), monkeypatch)
    needed = [x for name, x in BACKBONES.items() if name != "siglip-base"]
    assert all(x.repository in offline and x.revision in offline for x in needed)
    assert "tokenizer.json" in offline and "(22 MB)" in caplog.text
    names = failure_of("siglip-base", ConnectionError(), monkeypatch)
    assert "preset" in names and "--backbone" not in names
    full = failure_of("siglip-base", OSError(errno.ENOSPC, "No space left on device"), monkeypatch)
    assert "disk is full" in full and "network" not in full


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", {"model_type": "xlm-roberta"}, "model_type is xlm-roberta"),
        ("config.json", {"hidden_act": "relu"}, "hidden_act is relu"),
        ("config.json", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("1_Pooling/config.json", {"pooling_mode_cls_token": True}, "pools by cls_token"),
        ("1_Pooling/config.json", {"pooling_mode": "max"}, "pools by max"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "a Dense module"),
        (
            "config_sentence_transformers.json",
            {"prompts": {"q": "query: "}, "default_prompt_name": "q"},
            "'query: ' before",
        ),
    ],
)
def test_an_encoder_that_would_be_run_wrongly_is_refused(
    sentence_encoder, tmp_path, monkeypatch, file, content, cause
):
    folder = shutil.copytree(sentence_encoder, tmp_path / "encoder")
    (folder / "1_Pooling").mkdir()
    (folder / file).write_text(json.dumps(content))
    with pytest.raises(InputError, match=cause):
        sentences.load(folder)

    def from_hub(repository, name, revision):
        assert name != "model.safetensors"
        if not (folder / name).exists():
            raise EntryNotFoundError(name)
        (path := tmp_path / "commit" / name).parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(folder / name, path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", from_hub)
    with pytest.raises(InputError, match=cause):
        sentences.find_folder("someone/encoder")


def test_a_mean_pooled_bert_keeps_its_own_epsilon(sentence_encoder, tmp_path):
    folder = shutil.copytree(sentence_encoder, tmp_path / "encoder")
    (folder / "1_Pooling").mkdir()
    pooling = {"pooling_mode_mean_tokens": True, "pooling_mode_cls_token": False}
    (folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))
    (folder / "config.json").write_text('{"num_attention_heads": 2, "layer_norm_eps": 1e-5}')
    assert {x.epsilon for x in sentences.load(folder)[0].layers if hasattr(x, "epsilon")} == {1e-5}


def test_a_saved_model_normalises_text_as_predict_does():
    graph = tf.function(normalised, [tf.TensorSpec([None], tf.string)], autograph=False)
    letters = "aeN/\0 \v\x1f\x85\xa0\u2003\u200b\u0301\u0302\u0323\u0327\u0345\u0344\u212b"
    letters += (
        "\u00ea\u1ec7\u1f82\u03b1\u0313\u1100\u1161\u11a8\uac00\u304b\u3099\u0958\u09c7\u09be"
    )

    @settings(max_examples=200)
    @given(st.lists(st.text(letters, max_size=8), min_size=1, max_size=4))
    def check(texts):
        assert [x.decode() for x in graph(tf.constant(texts)).numpy()] == list(
            map(read_text, texts)
        )

    check()
    every = "".join(map(chr, (*range(0xD800), *range(0xE000, 0x30000))))
    for text in (unicodedata.normalize("NFD", every[:0x3000]), every[0xAC00:], " N/A"):
        expected = " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())
        assert graph(tf.constant([text])).numpy()[0].decode() == expected.replace("N/A", "")
