import dataclasses
import types

import keras
import numpy as np
import pytest
import samples
import tensorflow as tf

from keras_ensembles import build_member
from keras_ensembles.config.recipe import AUGMENTATIONS, Recipe
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.member import MemberState, TrainRequest
from keras_ensembles.members.networks import loop
from keras_ensembles.members.networks.fast_layers import FastConv2D
from keras_ensembles.members.networks.loop import Trainer, batch_loss
from keras_ensembles.members.networks.optimizers import learning_rate
from keras_ensembles.targets.heads import L2

IMAGES, LABELS = samples.pictures(4, size=(8, 8))
INPUTS = tf.constant(IMAGES / 255 - 0.5, tf.float32)
RECIPE = Recipe(4, AUGMENTATIONS["standard"], batch_size=6)
EXAMPLES = Examples.from_array(IMAGES, LABELS)
JOB = samples.image_job("vgg-5-2", EXAMPLES, RECIPE)


def trained(job, checkpoint=None):
    replies = job.member.fit(TrainRequest(job, checkpoint, checkpoint_seconds=0))
    return [reply for reply in replies if isinstance(reply, MemberState)]


def same(first, second):
    return all(map(np.array_equal, first.arrays, second.arrays))


@pytest.mark.parametrize(
    ("name", "optimizer"),
    [
        ("resnet-8-16", "sgd"),
        ("densenet-bc-10-3", "sgd"),
        ("vgg-5-4", "adam"),
        ("compact-7-4", "sgd"),
        ("edges-7-4", "sgd"),
    ],
)
def test_the_fast_float32_step_matches_plain_keras(name, optimizer):
    keras.utils.set_random_seed(0)
    model = build_member(name, (8, 8, 3), 3)
    recipe = Recipe(1, optimizer=optimizer, learning_rate=0.01, weight_decay=0.01, rate_drop_at=1)
    trainer = Trainer(model, recipe, "float32")
    trainer.start(model)
    trainer.optimizer.total_steps.assign(2)
    reference = {
        "sgd": keras.optimizers.SGD(0.01, 0.9, nesterov=True),
        "adam": keras.optimizers.Adam(0.01),
    }[optimizer]
    before = model.get_weights()
    for _ in range(2):
        ours = trainer.step(INPUTS, tf.constant(LABELS, tf.int32), tf.ones(12))[0]
        with tf.GradientTape() as tape:
            logits = model(INPUTS, training=True)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)(LABELS, logits)
            kernels = (w for w in model.trainable_weights if len(w.shape) > 1)
            total = loss + 0.01 * sum(tf.nn.l2_loss(kernel) for kernel in kernels)
        reference.apply(tape.gradient(total, model.trainable_weights), model.trainable_weights)
        assert float(ours) == pytest.approx(float(loss), abs=1e-4)
    for fast, plain in zip(trainer.model.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(fast, plain, atol=2e-4)
    assert np.abs(model.get_weights()[-2] - before[-2]).max() > 1e-3


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize("side", [31, 32])
def test_a_narrow_strided_projection_gets_the_right_gradient(padding, side):
    # Plain Keras is no reference here: oneDNN gets this case wrong on some processors.
    random = np.random.default_rng(0)
    inputs = random.normal(size=(32, side, side, 6)).astype("float32")
    upstream = random.normal(size=(32, 16, 16, 12)).astype("float32")
    layer = FastConv2D(12, 1, strides=2, padding=padding)
    with tf.GradientTape() as tape:
        outputs = layer(inputs)
    expected = np.einsum("nyxi,nyxo->io", inputs[:, ::2, ::2], upstream)
    gradient = tape.gradient(outputs, layer.kernel.value, tf.constant(upstream))
    np.testing.assert_allclose(gradient[0, 0], expected, atol=0.01)


@pytest.mark.parametrize("name", ["resnet-8-4", "edges-7-4"])
def test_bfloat16_keeps_float32_weights_and_nearly_the_same_loss(name):
    keras.utils.set_random_seed(0)
    model, losses = build_member(name, (8, 8, 3), 3), []
    for precision in ("float32", "bfloat16"):
        trainer = Trainer(model, Recipe(1), precision)
        trainer.start(model)
        losses.append(float(trainer.step(INPUTS, tf.constant(LABELS, tf.int32), tf.ones(12))[0]))
        assert {weight.dtype for weight in trainer.model.weights} == {"float32"}
    assert 0 < abs(losses[0] - losses[1]) < 0.05


def test_a_members_seconds_leave_out_the_making_of_its_stream(monkeypatch):
    clock, stream = [0.0], loop._stream

    def slow_stream(*arguments):
        clock[0] += 100
        return stream(*arguments)

    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(loop, "_stream", slow_stream)
    assert trained(JOB)[-1].seconds == 0 < clock[0]


def test_one_members_loss_never_moves_anothers_weights():
    alone = trained(JOB)[-1]
    other = trained(dataclasses.replace(JOB, index=1))[-1]
    poisoned = trained(samples.image_job("vgg-5-2", EXAMPLES, RECIPE, mean=(float("nan"),) * 3))[-1]
    assert poisoned.diverged and not same(alone, other)
    assert same(trained(JOB)[-1], alone)


def test_resuming_from_any_checkpoint_gives_the_same_member():
    *checkpoints, whole = trained(JOB)
    assert len(checkpoints) == 3
    for checkpoint in checkpoints:
        resumed = trained(JOB, checkpoint)[-1]
        assert same(resumed, whole) and np.array_equal(resumed.history, whole.history)


def test_the_key_covers_every_setting():
    changes = {"precision": "bfloat16", "seed": 1, "index": 1}
    changes |= {"examples": JOB.examples[1:], "classes": 4}
    jobs = [JOB, *(dataclasses.replace(JOB, **{key: value}) for key, value in changes.items())]
    jobs.append(samples.image_job("vgg-5-3", EXAMPLES, RECIPE))
    jobs.append(samples.image_job("vgg-5-2", EXAMPLES, RECIPE, mean=(0.4,) * 3))
    hashed = dataclasses.replace(JOB, examples=dataclasses.replace(EXAMPLES, content_hashes=LABELS))
    for identity in ("one encoder", "another encoder"):
        block = dataclasses.replace(JOB.member.blocks[0], identity=identity)
        member = dataclasses.replace(JOB.member, blocks=(block,))
        jobs.append(dataclasses.replace(hashed, member=member))
    for field in dataclasses.fields(Recipe):
        value = AUGMENTATIONS["none"] if field.name == "augmentation" else 0.123
        jobs.append(
            dataclasses.replace(JOB, recipe=dataclasses.replace(RECIPE, **{field.name: value}))
        )
    assert len({job.key for job in jobs}) == len(jobs)


def test_the_cosine_loss_is_one_less_the_similarity():
    logits = tf.constant([[3.0, 4.0], [0.0, -2.0]])
    losses = L2().losses(logits, tf.constant([0, 1]), 0.0)
    np.testing.assert_allclose(losses, [0.4, 2.0], atol=1e-6)


def test_the_papers_rate_drops_after_three_quarters():
    rates = learning_rate(Recipe(1), tf.constant([1.0, 75.0, 76.0]), tf.constant(100.0))
    np.testing.assert_allclose(rates, [0.1, 0.1, 0.01], rtol=1e-6)


def test_a_blend_has_the_loss_of_its_blended_and_weighted_labels():
    random = np.random.default_rng(0)
    logits = random.normal(size=(12, 3)).astype("float32")
    labels = random.integers(3, size=12)
    weights, shares = random.random((2, 12, 1), "float32")
    own = np.eye(3)[labels] * weights
    targets = (1 - shares) * own + shares * np.roll(own, 1, axis=0)
    expected = -(targets * tf.nn.log_softmax(logits).numpy()).sum(1).mean()
    found = batch_loss(Recipe(1), logits, labels, weights[:, 0], shares[:, 0])
    assert float(found) == pytest.approx(expected, abs=1e-5)
