import keras
import pytest
import samples
from keras import layers

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.members.networks.architectures import describe


def sequential(shape, classes):
    convolution = layers.Conv2D(4, 3, kernel_regularizer="l2")
    pooled = [layers.BatchNormalization(), layers.GlobalMaxPooling2D(), layers.Dropout(0.1, seed=1)]
    return keras.Sequential([keras.Input(shape), convolution, *pooled, layers.Dense(classes)])


def nested(shape, classes):
    inputs = keras.Input(shape)
    inner = keras.Sequential([keras.Input(shape), layers.Conv2D(3, 1)])
    features = layers.Flatten()(keras.ops.relu(inner(inputs) + inputs))
    return keras.Model(inputs, layers.Dense(classes)(features))


def test_a_mixed_ensemble_trains_resumes_and_loads(tmp_path):
    settings = {"members": 3, "epochs": 2, "folds": 3, "workers": 0, "recipe": "paper"}
    models = [sequential, "mlp-1-4", nested]
    keras_ensembles.train(samples.pictures(4), tmp_path, model=models, **settings)
    first = samples.stored_weights(tmp_path)
    keras_ensembles.train(samples.pictures(4), tmp_path, model=models, **settings)
    assert samples.stored_weights(tmp_path) == first and len(first) == 3
    ensemble = keras_ensembles.load(tmp_path)
    expected = [sequential((16, 16, 3), 3), None, nested((16, 16, 3), 3)]
    for member, model in zip(ensemble.members[::2], expected[::2], strict=True):
        assert member.count_params() == model.count_params()
    assert len(ensemble.predict(samples.pictures(1)[0])) == 3


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (lambda: [layers.Dense(3, "softmax")], "Remove the softmax"),
        (lambda: [layers.Dense(4)], "logits. Received"),
        (lambda: [layers.Lambda(lambda x: x), layers.Dense(3)], "built-in Keras layers"),
    ],
)
def test_unusable_builders_are_refused(tail, message):
    with pytest.raises(InputError, match=message):
        describe(lambda shape, _: keras.Sequential([keras.Input(shape), *tail()]), (5,), 3)


def test_weights_that_would_be_dropped_are_announced(caplog):
    describe(nested, (8, 8, 3), 3)
    assert not caplog.text
    trained = nested((8, 8, 3), 3)
    describe(lambda shape, classes: trained, (8, 8, 3), 3)
    assert "are dropped" in caplog.text


@pytest.mark.parametrize("last", [layers.Softmax, lambda: layers.Activation("softmax")])
def test_members_that_end_in_a_softmax_get_no_second_one(last):
    members = [keras.Sequential([keras.Input((3,)), last()]) for _ in "ab"]
    scores = keras_ensembles.average_members(members)(keras.ops.array([[50.0, 0, 0]]))
    assert float(scores[0, 0]) == pytest.approx(1)


def test_flops_need_a_size():
    with pytest.raises(InputError, match="leaves open"):
        keras_ensembles.count_flops(
            keras.Sequential([keras.Input((None, None, 3)), layers.Conv2D(8, 3)])
        )
