"""Two changes that keep a network from learning a few images by their colours and backgrounds."""

import tensorflow as tf

_TO_GREY = [[0.299] * 3, [0.587] * 3, [0.114] * 3]


def turn_grey(images: tf.Tensor, seed: tf.Tensor, probability: tf.Tensor) -> tf.Tensor:
    if images.shape[-1] != 3:
        return images
    rows = tf.where(tf.random.stateless_uniform(images.shape[:1], seed) < probability)
    pixels = tf.reshape(tf.gather_nd(images, rows), [-1, 3]) @ _TO_GREY
    return tf.tensor_scatter_nd_update(images, rows, tf.reshape(pixels, [-1, *images.shape[1:]]))


def mix_up(images: tf.Tensor, seed: tf.Tensor, most: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Blends each image with its partner (Zhang et al., 2018). Also gives the partners' shares."""
    shares = tf.random.stateless_uniform(images.shape[:1], seed) * most
    rows = tf.reshape(images, [images.shape[0], -1])
    return tf.reshape(rows + shares[:, None] * (partners(rows) - rows), images.shape), shares


def partners(batch: tf.Tensor) -> tf.Tensor:
    """Batches are shuffled, so the example before is as good as a random one."""
    return tf.concat([batch[-1:], batch[:-1]], axis=0)
