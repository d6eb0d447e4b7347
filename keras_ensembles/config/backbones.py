"""The pre-trained networks that `--backbone` can name."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Backbone:
    family: str  # A module of `encoders.backbones`.
    marker: str  # A weight that only checkpoints of this family have.
    repository: str  # On the Hugging Face hub.
    revision: str  # Its commit, so that weights that are published again change nothing.
    sha256: str  # Of the weights that the figures were measured with.
    image_size: int  # Of the images that it is shown.
    patch_size: int  # The side is a multiple of this.
    # What its publisher standardises each colour channel with. By default, ImageNet's.
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)
    has_text_encoder: bool = False  # Whether it places text among its images.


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
        deviation=(0.5, 0.5, 0.5),
        has_text_encoder=True,
    ),
}
