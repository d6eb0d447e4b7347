import numpy as np
import pandas as pd
import pytest
import samples
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles.data.tables.free_text import is_free_text
from keras_ensembles.encoders.text import sentences
from keras_ensembles.encoders.text.encoder import DEFAULT_ENCODER
from keras_ensembles.encoders.text.exporting import TextAdapter
from keras_ensembles.encoders.text.tokens import padded
from keras_ensembles.encoders.text.word_pieces import window_maker

NAMES = np.array(["bank", "weather", "hotel"])


def table(rows, seed):
    random = np.random.default_rng(seed)
    others = {"age": random.integers(20, 70, rows), "town": random.choice(["Ayr", "Bath"], rows)}
    return pd.DataFrame(
        {"Message": samples.messages(rows, seed), "label": NAMES[np.arange(rows) % 3]} | others
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory, sentence_encoder):
    rows = table(60, 0)
    rows.loc[0, "Message"] += " Ermintrude"
    folder = tmp_path_factory.mktemp("text")
    keras_ensembles.train(rows, folder, text_encoder=str(sentence_encoder))
    return keras_ensembles.load(folder)


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("red cotton shirt size {}", True),
        ("我的卡丢了{}", True),
        ("John Smith{}", False),
        ("images/cats/a{}.png", False),
        ("user{}@mail.example.org", False),
        ("Monday, 3 March {}", False),
    ],
)
def test_which_columns_are_free_text(pattern, expected):
    assert is_free_text(pd.Series([pattern.format(1990 + n) for n in range(30)])) == expected


def test_blank_mixed_and_long_texts_are_read_to_their_end(run):
    long = "please " * 400
    rows = pd.DataFrame(
        {"Message": ["", "дождь 雨 rain", long + "room " * 60, long + "card " * 60]}
    )
    found = run.predict(rows.assign(age=30, town="Ayr"))
    assert found["label"][1:].tolist() == ["weather", "hotel", "bank"]
    assert "blank" in found["note"][0] and not found["error"].any()
    vectors = run._run.predictor.preprocessor.encoders[-1].embedder.embed(
        rows["Message"][2:].tolist()
    )
    assert not np.allclose(*vectors, atol=0.1)
    assert (
        "limit"
        in run.predict(rows[:2].assign(age=1, town="Ayr", Message=["a", "b" * 100_001]))["error"][1]
    )


def test_explain_names_the_word_that_decides(run, tmp_path):
    row = pd.DataFrame({"Message": ["why is my room not very"], "age": 30, "town": "Ayr"})
    assert run.explain(tmp_path, row)["value"][0] == "room"


def test_a_saved_model_takes_raw_text_and_no_export_holds_a_training_word(run, tmp_path):
    run.export(tmp_path / "model")
    signature = tf.saved_model.load(str(tmp_path / "model")).signatures["serving_default"]
    found = signature(
        message=tf.constant([" My\tRAIN"]), age=tf.constant([3.0]), town=tf.constant(["Ayr"])
    )
    assert found["label"][0] == b"weather"
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).lower()
    assert b"weather" in stored and b"ermintrude" not in stored


def test_a_saved_model_of_tokens_takes_them_row_by_row(run, tmp_path, monkeypatch):
    monkeypatch.setattr(TextAdapter, "takes_strings", False)
    run.export(tmp_path / "model")
    rows = table(3, 5).assign(Message=["rain", "my card " * 100, ""])
    found = samples.run_export(run, rows, tmp_path / "model", "saved_model", "serving_rows")
    np.testing.assert_allclose(found["confidence"], run.predict(rows)["confidence"], atol=1e-4)


def test_ngrams_alone_download_nothing_and_learn_many_classes(tmp_path, monkeypatch):
    monkeypatch.delattr(sentences, "find_folder")
    rows = table(90, 0)[["Message", "label"]]
    rows += np.where(np.arange(90) % 2, " север", " 南方")[:, None]
    ensemble = keras_ensembles.train(rows, tmp_path / "run", text_encoder="none")
    assert len(ensemble.class_names) == 6 and ensemble.metrics["accuracy"] > 0.9
    assert ensemble.export(tmp_path / "a.tflite", "tflite") < 1e-3


def test_the_saved_model_tokenises_as_the_library_does(run):
    tokenizer = run._run.predictor.preprocessor.encoders[-1].embedder.tokenizer
    split = tf.function(
        window_maker(tokenizer), [tf.TensorSpec([None], tf.string)], autograph=False
    )
    parts = st.sampled_from(
        ["Card", "ing", " ", "É", "!", "请", "Привет", "ß", "🙂", "un", "a " * 70]
    )

    @given(st.lists(st.lists(parts, max_size=9).map("".join), min_size=1, max_size=3))
    def check(texts):
        (tokens, own), (expected, owners) = split(texts), tokenizer.windows(texts)
        np.testing.assert_array_equal(tokens, padded(expected))
        np.testing.assert_array_equal(np.argmax(own, axis=0), owners)

    check()


@pytest.mark.downloads
def test_the_default_encoder_knows_paraphrases():
    try:
        reader, tokenizer = sentences.load(sentences.find_folder(DEFAULT_ENCODER))
    except keras_ensembles.InputError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip(str(error))
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    vectors = tf.math.l2_normalize(reader(padded(tokenizer.windows(texts)[0])), axis=1).numpy()
    np.testing.assert_allclose(vectors[1:] @ vectors[0], [0.6660, 0.1046], atol=1e-3)
