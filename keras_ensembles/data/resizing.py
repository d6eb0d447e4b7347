"""The one resize, which training, prediction and every export share."""

import numpy as np

Shape = tuple[int, ...]  # Height, width, channels.
DEFAULT_SIDE = 64  # Larger images are shrunk to this: the cost grows with the pixel count.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def conform(images: np.ndarray, shape: Shape) -> np.ndarray:
    """Stretches uint8 images to `shape`, cropping nothing, as the saved ensemble does."""
    if images.shape[-1] == 1:
        images = np.repeat(images, shape[2], axis=-1)
    elif shape[2] == 1:
        images = np.rint(images @ _LUMA).astype(np.uint8)[..., None]
    if images.shape[-3:-1] == shape[:2]:
        return images
    import tensorflow as tf  # Slow to import, and many sources need no resize.

    resized = tf.image.resize(images, shape[:2], method="bilinear", antialias=True)
    return np.asarray(np.rint(resized), np.uint8)
