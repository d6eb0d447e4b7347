import dataclasses
import math

import numpy as np
import pytest
import samples
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from keras_ensembles.config.recipe import AUGMENTATIONS, Augmentation, Recipe
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.batches import augmentation, trivial_augment
from keras_ensembles.members.batches.stream import batch_stream

PICTURE = samples.picture(2, 0, (32, 32))
SEED = tf.constant([1, 2], tf.int64)


def batch(count=1, image=PICTURE):
    return tf.constant(np.repeat(image[None], count, 0) / 255, tf.float32)


def enhance(kind):
    return lambda image, strength: kind(image).enhance(1 + 0.99 * strength)


PILLOW = {
    "brightness": enhance(ImageEnhance.Brightness),
    "saturation": enhance(ImageEnhance.Color),
    "contrast": enhance(ImageEnhance.Contrast),
    "sharpness": enhance(ImageEnhance.Sharpness),
    "posterize": lambda image, s: ImageOps.posterize(image, 8 - round(6 * abs(s))),
    "solarize": lambda image, s: ImageOps.solarize(image, 255 * (1 - abs(s))),
    "autocontrast": lambda image, s: ImageOps.autocontrast(image),
    "equalize": lambda image, s: ImageOps.equalize(image),
}


@pytest.mark.parametrize("strength", [-0.7, 0.45])
@pytest.mark.parametrize("operation", trivial_augment.RECOLORINGS, ids=lambda f: f.__name__)
def test_recolourings_match_pillow(operation, strength):
    large = samples.picture(2, 0, (160, 160))  # Pillow's equalize is coarse on few pixels.
    ours = operation(batch(image=large), tf.fill([1, 1, 1, 1], strength))[0].numpy() * 255
    expected = np.asarray(PILLOW[operation.__name__](Image.fromarray(large), strength))
    assert np.abs(ours - expected)[1:-1, 1:-1].max() <= 2.5
    assert np.abs(ours - large).max() > 5


def test_rotation_matches_pillow():
    zeros, angle = tf.zeros([2, 1]), tf.constant([math.radians(20)])
    ours = trivial_augment.warp(batch(), angle, zeros, zeros + 1, zeros)[0].numpy() * 255
    expected = np.asarray(Image.fromarray(PICTURE).rotate(20, Image.Resampling.NEAREST))
    assert np.abs(ours - expected)[8:-8, 8:-8].max() <= 1.5


def test_shear_zoom_and_translation_match_pillow():
    shear, scale, offset = tf.constant([[[0.2], [0.0]], [[0.8], [0.7]], [[0.1], [-0.05]]])
    ours = trivial_augment.warp(batch(), tf.zeros([1]), shear, scale, offset)[0].numpy() * 255
    matrix = np.array([[0.8, 0.2 * 0.7], [0, 0.7]])
    shift = 16 + 32 * np.array([0.1, -0.05]) - matrix @ [16, 16]
    affine = np.column_stack([matrix, shift]).ravel()
    expected = Image.fromarray(PICTURE).transform(
        (32, 32), Image.Transform.AFFINE, affine, Image.Resampling.NEAREST
    )
    assert np.abs(ours - np.asarray(expected))[6:-6, 6:-6].max() <= 1.5


@pytest.mark.parametrize(("height", "width"), [(32, 32), (5, 64), (40, 1)])
def test_the_warp_reflects_at_the_borders_as_tensorflow_does(height, width):
    random = np.random.default_rng(0)
    images = tf.constant(random.random((50, height, width, 1)), tf.float32)
    shear, scale, offset = random.uniform(-3, 3, (3, 2, 50)).astype(np.float32)
    ours = trivial_augment.warp(images, tf.zeros([50]), shear, scale, offset)
    matrix = np.array([[scale[0], shear[0] * scale[1]], [shear[1] * scale[0], scale[1]]])
    sides = np.array([width, height])
    shift = (sides - 1) / 2 + offset.T * sides - np.moveaxis(matrix, 2, 0) @ (sides - 1) / 2
    expected = tf.raw_ops.ImageProjectiveTransformV2(
        images=images,
        transforms=np.stack(
            [*matrix[0], shift[:, 0], *matrix[1], shift[:, 1], *np.zeros((2, 50))], 1
        ),
        output_shape=[height, width],
        interpolation="NEAREST",
        fill_mode="REFLECT",
    )
    # A position halfway between two pixels may round either way.
    assert np.mean(ours != expected) < 1e-3


@pytest.mark.parametrize("name", ["blended", "color"])
def test_half_of_the_images_are_mirrored_exactly_once(name):
    flipping = dataclasses.replace(AUGMENTATIONS[name], shift=0.0)
    flipped, plain = (
        augmentation.augment(batch(200), SEED, kind, 0.0, (32, 32)).numpy()
        for kind in (flipping, dataclasses.replace(flipping, flip=False))
    )
    same, mirror = ((flipped == view).all((1, 2, 3)) for view in (plain, plain[:, :, ::-1]))
    assert (same | mirror).all() and 0.35 < mirror.mean() < 0.65


def test_standard_augmentation_gives_shifts_of_up_to_four_pixels_and_their_mirrors():
    padded = np.pad(batch()[0], ((4, 4), (4, 4), (0, 0)))
    windows = {
        padded[y : y + 32, x : x + 32][:, ::step].tobytes(): (y, x, step)
        for y in range(9)
        for x in range(9)
        for step in (1, -1)
    }
    images = augmentation.augment(batch(300), SEED, AUGMENTATIONS["standard"], 0.0, (32, 32))
    seen = zip(*(windows[image.tobytes()] for image in images.numpy()), strict=True)
    assert [set(values) for values in seen] == [set(range(9)), set(range(9)), {1, -1}]


@pytest.mark.parametrize(("width", "angles"), [(32, (0, 90, 180, 270)), (20, (0, 180))])
def test_turns_are_pillows_and_keep_the_shape(width, angles):
    picture = PICTURE[:, :width]
    turned = augmentation.augment(
        batch(64, picture), SEED, Augmentation(turn=True), 0.0, (32, width)
    )
    expected = {Image.fromarray(picture).rotate(angle).tobytes() for angle in angles}
    assert {np.rint(image * 255).astype(np.uint8).tobytes() for image in turned} == expected
    assert len(expected) == len(angles)


def test_random_erasing_fills_one_rectangle_in_half_of_the_images():
    changed = (augmentation.erase(batch(200), SEED, 0.5, 0.0) != batch(200)).numpy().any(-1)
    areas = changed.sum(axis=(1, 2))
    assert 0.35 < (areas > 0).mean() < 0.65
    assert (areas == changed.any(1).sum(1) * changed.any(2).sum(1)).all()
    assert areas.max() <= 0.45 * 32 * 32


@pytest.mark.parametrize("name", ["color", "trivial_zoom"])
def test_colour_changes_can_be_switched_off(name):
    flat = batch(64, np.full((8, 8, 3), (200, 100, 50), np.uint8))
    chosen = dataclasses.replace(AUGMENTATIONS[name], shift=0.0)
    on, off = (
        np.abs(augmentation.augment(flat, SEED, kind, 0.0, (8, 8)) - flat).max()
        for kind in (chosen, chosen.without_color())
    )
    assert off < 1e-5 and on > 0.1


@pytest.mark.parametrize(("name", "channels"), [("aggressive", 3), ("blended", 1), ("blended", 3)])
def test_the_stream_depends_on_seed_and_step_alone(name, channels):
    images, labels = samples.pictures(4)
    examples = Examples.from_array(images[..., :channels], labels)
    recipe = Recipe(3, AUGMENTATIONS[name], batch_size=4)

    def stream(seed, first_epoch):
        batches = batch_stream(examples, [0.5] * channels, recipe, seed, first_epoch)
        return [inputs.numpy().tobytes() for inputs, *_ in batches]

    whole = stream(0, 0)
    assert len(set(whole)) == 9
    assert stream(0, 2) == whole[6:] != stream(1, 2)


def test_grey_copies_match_pillow():
    images = augmentation.random_grayscale(batch(200), SEED, 0.3).numpy() * 255
    grey = np.asarray(Image.fromarray(PICTURE).convert("L"))[..., None]
    is_grey, is_same = (np.abs(images - each).max((1, 2, 3)) < 1 for each in (grey, PICTURE))
    assert (is_grey != is_same).all() and 40 < is_grey.sum() < 80


def test_blends_hold_the_shares_that_the_loss_is_told_and_then_stop():
    colours = np.uint8(255 * np.eye(3))[:, None, None] * np.ones((8, 8, 1), np.uint8)
    recipe = Recipe(8, Augmentation(mixup=0.5))
    batches = list(batch_stream(Examples.from_array(colours, np.arange(3)), [0.0] * 3, recipe, 0))
    for inputs, labels, _, shares in batches:
        own, other = np.eye(3)[labels], np.eye(3)[augmentation.partners(labels)]
        expected = own + shares.numpy()[:, None] * (other - own)
        np.testing.assert_allclose(inputs[:, 0, 0], expected, atol=1e-6)
    assert [0 < max(shares) < 0.5 for *_, shares in batches] == [True] * 6 + [False] * 2


def test_no_colour_means_no_grey_copies():
    flat = Examples.from_array(np.full((64, 8, 8, 3), (200, 100, 50), np.uint8), np.arange(64) % 2)
    chosen = dataclasses.replace(AUGMENTATIONS["blended"], trivial=False)
    on, off = (
        np.ptp(next(iter(batch_stream(flat, [0.0] * 3, Recipe(4, kind), 0)))[0][..., 0])
        for kind in (chosen, chosen.without_color())
    )
    assert off < 1e-5 and on > 0.1
