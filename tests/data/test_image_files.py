import numpy as np
import pytest
import samples
from PIL import Image

from keras_ensembles.data.file_types import files_below
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_files import read_image as read_as
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.images.decoding import decode


def read_image(path):
    return read_as(path, Schema())


PIXELS = np.asarray(Image.fromarray(samples.picture(2, 0, (6, 8))).resize((64, 48)))
IMAGE = Image.fromarray(PIXELS)


@pytest.mark.parametrize(
    ("name", "format", "mode"),
    [
        ("a.JPG", "JPEG", "RGB"),
        ("cmyk.jpeg", "JPEG", "CMYK"),
        ("really_png.jpg", "PNG", "RGB"),
        ("alpha.png", "PNG", "RGBA"),
        ("a.webp", "WEBP", "RGB"),
        ("a.tif", "TIFF", "RGB"),
        ("a.bmp", "BMP", "RGB"),
        ("palette.gif", "GIF", "RGB"),
        ("no_suffix", "PNG", "RGB"),
    ],
)
def test_every_form_of_one_picture_gives_its_pixels(tmp_path, name, format, mode):
    IMAGE.convert(mode).save(tmp_path / name, format, quality=95)
    (path,) = files_below(tmp_path, "image")
    assert np.abs(read_image(path).astype(int) - PIXELS).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_sixteen_bit_grey_is_scaled_and_not_clipped(tmp_path, name):
    grey = np.asarray(IMAGE.convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.dstack([grey] * 3))


def test_transparency_lies_over_white_in_files_and_in_the_export(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 51)).save(path := tmp_path / "a.png")
    assert read_image(path)[0, 0].tolist() == [255, 204, 204]
    np.testing.assert_array_equal(decode(path.read_bytes(), 3), read_image(path))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_undone_in_files_and_in_the_export(tmp_path, orientation):
    turn = Image.Transpose
    stored_as = [None, turn.FLIP_LEFT_RIGHT, turn.ROTATE_180, turn.FLIP_TOP_BOTTOM]
    stored_as += [turn.TRANSPOSE, turn.ROTATE_90, turn.TRANSVERSE, turn.ROTATE_270]
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = IMAGE if orientation == 1 else IMAGE.transpose(stored_as[orientation - 1])
    stored.save(path := tmp_path / "a.jpg", exif=exif, quality=95)
    assert np.abs(read_image(path).astype(int) - PIXELS).mean() < 3
    assert np.abs(decode(path.read_bytes(), 3).numpy() - read_image(path)).mean() < 1


def test_hidden_and_system_files_are_passed_over(tmp_path):
    for name in ("a.png", "._a.png", ".cache/b.png", "__MACOSX/c.png", "Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        IMAGE.save(tmp_path / name, "PNG")
    (tmp_path / "notes.txt").write_text("no image")
    assert [path.name for path in files_below(tmp_path, "image")] == ["a.png"]


def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path):
    (path := tmp_path / "huge.pgm").write_bytes(b"P5 13000 13000 255 ")
    with pytest.raises(UnreadableFileError, match="150 megapixels"), pytest.warns():
        read_image(path)
