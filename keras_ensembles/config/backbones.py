"""Lists the pre-trained networks that `--backbone` can name, and what input they expect."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# A run's config has this in the place of a backbone that was passed as an object.
MODEL_OBJECT = "<keras.Model>"


@dataclasses.dataclass(frozen=True)
class Backbone:
    """Where a pre-trained network's weights come from, and what input it expects.

    Attributes:
        family: The module of `encoders.backbones` that builds it.
        marker: The name of a weight that only checkpoints of this family have.
        repository: Its repository on the Hugging Face hub.
        revision: The pinned commit, so that republished weights change nothing.
        sha256: The hash of the weights that the documented results were measured with.
        image_size: The height and width of its input images.
        patch_size: The number that the image size must be a multiple of.
        mean: The mean that its publisher subtracts from each channel. The default is ImageNet's.
        std: The standard deviation that each channel is then divided by.
        has_text_encoder: Whether it also embeds text, in the same space as images.
        layout: The key in `encoders.backbones.layouts` of the names that its weights have.
        options: The keyword arguments of its family's `features`.
    """

    family: str
    marker: str = ""
    repository: str = ""
    revision: str = ""
    sha256: str = ""
    _: dataclasses.KW_ONLY
    image_size: int
    patch_size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    has_text_encoder: bool = False
    layout: str = ""
    options: tuple[tuple[str, object], ...] = ()


class PixelScale(NamedTuple):
    """A Keras model takes `(pixels - mean) / std`, for 0-255 pixels in RGB or BGR order."""

    mean: "ArrayLike"
    std: "ArrayLike"
    is_bgr: bool = False


# The last three are the modes of Keras's `preprocess_input`.
PIXEL_SCALES = {
    "0-255": PixelScale(0.0, 1.0),
    "0-1": PixelScale(0.0, 255.0),
    "tf": PixelScale(127.5, 127.5),
    "torch": PixelScale((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "caffe": PixelScale((103.939, 116.779, 123.68), 1.0, is_bgr=True),
}


BACKBONES = {
    "mobilenetv3-large": Backbone(
        "mobilenet_v3",
        "blocks.6.0.conv.weight",
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        image_size=160,
        patch_size=32,
    ),
    "convnext-tiny": Backbone(
        "convnext",
        "stages.0.blocks.0.gamma",
        "timm/convnext_tiny.fb_in22k",
        "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
        "2b40f8d53b566a8c08c0c75f93ff5ac6fa33bd213afb27ee40766af7ffe5943b",
        image_size=128,
        patch_size=32,
    ),
    "dinov2-small": Backbone(
        "dinov2",
        "encoder.layer.0.layer_scale1.lambda1",
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        image_size=168,
        patch_size=14,
    ),
    "siglip-base": Backbone(
        "siglip",
        "vision_model.head.probe",
        "google/siglip-base-patch16-224",
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
        image_size=224,
        patch_size=16,
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
        has_text_encoder=True,
    ),
}
