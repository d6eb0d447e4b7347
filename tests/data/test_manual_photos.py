"""The manual's export examples read a photo as `predict` does."""

import ast
import re
import struct

import numpy as np
import pytest
import samples
from PIL import Image, ImageCms

from docs.scripts.code_blocks import code_blocks
from keras_ensembles.data.images.image_files import read_image
from keras_ensembles.data.schema import Schema

PAGES = ["guide/deploying.md", "guide/mixed-inputs.md", "tutorials/photos.md"]


def wide_gamut_profile():
    """Returns the sRGB profile with the red primary of Display P3, which many phones save."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    (offset,) = struct.unpack_from(">I", profile, profile.index(b"rXYZ") + 4)
    struct.pack_into(">3i", profile, offset + 8, *(round(x * 2**16) for x in (0.515, 0.241, 0)))
    return bytes(profile)


@pytest.mark.parametrize("page", PAGES)
@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGB", "jpg"), ("RGB", "webp"), ("RGBA", "png"), ("L", "jpg"), ("P", "png"), ("CMYK", "jpg")],
)
@pytest.mark.parametrize("has_profile", [False, True])
def test_the_examples_read_the_pixels_of_predict(page, mode, suffix, has_profile, tmp_path):
    blocks = code_blocks((samples.ROOT / "docs" / page).read_text("utf-8"))
    code = "\n".join(block.code for block in blocks if block.language == "python")
    assert len(re.findall(r"Image\.open|read_file", code)) == 1
    definitions = [
        ast.unparse(node)
        for node in ast.parse(code).body
        if re.match("def read_photo|import (io|contextlib|numpy)|from PIL", ast.unparse(node))
    ]
    exec("\n".join(definitions), namespace := {})

    (exif := Image.Exif())[274] = 6
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 12, 4), np.uint8))
    profile = wide_gamut_profile() if has_profile else None
    image.convert(mode).save(path := tmp_path / f"a.{suffix}", exif=exif, icc_profile=profile)
    expected = read_image(path, Schema(first_bands=True))
    if has_profile and mode == "RGB":
        assert np.abs(np.rot90(np.array(Image.open(path), int), -1) - expected).mean() > 1
    np.testing.assert_allclose(namespace["read_photo"](path)[0].astype(int), expected, atol=1)
