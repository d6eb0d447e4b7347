"""Files that hold more than a plain picture."""

import imagecodecs
import numpy as np
import pytest
import samples
import tifffile
from PIL import Image

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images.arrays import as_images
from keras_ensembles.data.images.augmented_duplicates import augmented_duplicates
from keras_ensembles.data.images.decoded import NeedsUserError
from keras_ensembles.data.images.duplicates import connected_groups
from keras_ensembles.data.images.image_formats import decoded
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import Schema

COLOUR = samples.picture(2, 0, (20, 28))
GREY, OTHER = COLOUR[..., 0], samples.picture(0, 1, (20, 28))[..., 1]
DEEP = COLOUR.astype(np.uint16) * 16


def tiff(pixels, **options):
    return lambda path: tifffile.imwrite(path, pixels, **options)


def pixels_of(write, folder, **schema):
    write(path := folder / "file")
    return np.atleast_3d(decoded(path, Schema(**schema)).pixels)


def with_alpha(pixels, level):
    return np.dstack([pixels, np.full(pixels.shape[:2], level, pixels.dtype)])


@pytest.mark.parametrize(
    ("write", "expected"),
    [
        (tiff(with_alpha(DEEP, 65535), photometric="rgb", extrasamples=["unassalpha"]), DEEP),
        (lambda path: path.write_bytes(imagecodecs.png_encode(with_alpha(DEEP, 65535))), DEEP),
        (
            lambda path: path.write_bytes(imagecodecs.png_encode(with_alpha(DEEP[..., 0], 4095))),
            DEEP[..., 0],
        ),
        (tiff(np.moveaxis(DEEP, -1, 0), photometric="rgb", planarconfig="separate"), DEEP),
        (tiff(65535 - DEEP[..., 0], photometric="miniswhite"), DEEP[..., 0]),
        (tiff(np.rot90(DEEP), photometric="rgb", extratags=[(274, "H", 1, 6)]), DEEP),
        (tiff(np.full((4, 4), -100, np.int8)), np.full((4, 4), -100)),
        (tiff(np.full((4, 4), 2**32 - 9, np.uint32)), np.full((4, 4), 2**32 - 9)),
        (tiff(COLOUR, photometric="rgb", bigtiff=True, compression="lzw"), COLOUR),
        (tiff(GREY > 99, photometric="minisblack"), 255 * (GREY > 99)),
        (
            tiff(np.stack([GREY, OTHER]), photometric="minisblack"),
            np.dstack([GREY, OTHER, GREY / 2 + OTHER / 2]).astype("uint8"),
        ),
    ],
)
def test_a_file_gives_its_own_values(tmp_path, write, expected):
    np.testing.assert_array_equal(pixels_of(write, tmp_path), np.atleast_3d(expected))


def frames(path):
    first, second = (Image.fromarray(x) for x in (COLOUR, np.dstack([OTHER] * 3)))
    first.save(path, "PNG", save_all=True, append_images=[second])


@pytest.mark.parametrize(
    "write",
    [
        tiff(np.dstack([COLOUR, OTHER]), photometric="rgb", extrasamples=["unspecified"]),
        tiff(np.dstack([COLOUR, OTHER]), photometric="rgb", extrasamples=["unassalpha"]),
        tiff(np.stack([GREY, GREY, GREY, OTHER, GREY]), photometric="minisblack"),
        lambda path: Image.fromarray(np.dstack([COLOUR, OTHER])).save(path, "PNG"),
        frames,
    ],
)
def test_no_band_or_page_is_dropped_unasked(tmp_path, write):
    with pytest.raises(NeedsUserError, match="--bands"):
        pixels_of(write, tmp_path)
    np.testing.assert_array_equal(pixels_of(write, tmp_path, bands=[4])[..., 0], OTHER)


def dicom(syntax, encode=None, **tags):
    def write(path):
        pydicom = pytest.importorskip("pydicom")
        data = pydicom.Dataset()
        data.SOPClassUID, data.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2"
        data.set_pixel_data(DEEP[..., 0], "MONOCHROME2", 12)
        data.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
        if encode:
            data.PixelData = pydicom.encaps.encapsulate([encode(DEEP[..., 0].copy())])
            data["PixelData"].VR = "OB"
        data.update(tags)
        data.save_as(path, enforce_file_format=True)

    return write


@pytest.mark.parametrize(
    "write",
    [
        dicom("DeflatedExplicitVRLittleEndian"),
        dicom("JPEGLSLossless", imagecodecs.jpegls_encode),
        dicom(
            "JPEGLosslessSV1",
            lambda x: imagecodecs.jpeg8_encode(x, lossless=True, bitspersample=12),
        ),
        dicom("JPEGExtended12Bit", lambda x: imagecodecs.jpeg8_encode(x, 100, bitspersample=12)),
    ],
)
def test_compressed_dicom(tmp_path, write):
    np.testing.assert_allclose(pixels_of(write, tmp_path), DEEP[..., :1], atol=4)


def test_a_dicom_file_is_shown_through_its_window(tmp_path):
    write = dicom("ExplicitVRLittleEndian", WindowCenter=2000, WindowWidth=1000)
    expected = np.clip((DEEP[..., :1] - 1500.0) * 0.255, 0, 255)
    np.testing.assert_allclose(pixels_of(write, tmp_path), expected, atol=1)
    np.testing.assert_array_equal(pixels_of(write, tmp_path, windowed=False), DEEP[..., :1])


def test_a_given_pixel_range_holds_for_arrays():
    dim = np.full((1, 4, 4), 0.5)
    found = [
        as_images(dim, Schema().with_settings(Settings(pixel_range=x))).max()
        for x in (None, "0,255", "0,2")
    ]
    assert found == [128, 0, 64]


def test_altered_copies_are_linked_and_other_pictures_are_not():
    random, images = np.random.default_rng(0), []
    for _ in range(8):
        photo = Image.fromarray(random.integers(0, 255, (9, 9, 3), "uint8")).resize((96, 96))
        mirrored = photo.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        altered = (
            photo,
            mirrored,
            photo.rotate(90),
            mirrored.crop((14, 2, 90, 80)),
            photo.rotate(10),
        )
        images += [np.asarray(copy.resize((64, 64))) for copy in altered]
    images += [
        np.asarray(Image.fromarray(random.integers(0, 255, (4, 4, 3), "uint8")).resize((64, 64)))
        for _ in range(10)
    ]
    groups = connected_groups(augmented_duplicates(np.stack(images), np.zeros(50), [""] * 50), 50)
    assert groups.tolist() == [row // 5 * 5 for row in range(40)] + list(range(40, 50))


@pytest.mark.parametrize("angle", [0, 0.6])
def test_stripes_that_only_look_alike_are_not_linked(angle):
    random, (y, x) = np.random.default_rng(0), np.mgrid[:32, :32]
    across = np.cos(angle) * x + np.sin(angle) * y
    waves = [np.sin(across * random.uniform(0.5, 0.9) + random.uniform(0, 6)) for _ in range(20)]
    images = 255 * np.clip(0.5 + 0.3 * np.stack(waves) + random.normal(0, 0.05, (20, 32, 32)), 0, 1)
    pairs = augmented_duplicates(images.astype(np.uint8)[..., None], np.zeros(20), [""] * 20)
    assert connected_groups(pairs, 20).tolist() == list(range(20))


def test_a_labelling_services_copies_are_linked_by_name():
    names = [
        f"{split}/a/{stem}_jpg.rf.{n:032x}.jpg"
        for n, (split, stem) in enumerate(zip("xyx", "ppq", strict=True))
    ]
    assert connected_groups(
        augmented_duplicates(samples.pictures(1)[0], np.zeros(3), names), 3
    ).tolist() == [
        0,
        0,
        2,
    ]


@pytest.mark.parametrize("layout", ["beside the classes", "inside them"])
def test_a_validation_folder_is_held_out_wherever_it_lies(tmp_path, layout):
    for seed, split in enumerate(("train", "val")):
        names = [
            f"{name}/{split}"
            if layout == "inside them"
            else f"{split}/{name}".removeprefix("train/")
            for name in "abc"
        ]
        samples.write_class_folders(tmp_path, 4 - seed, 100 * seed, names=names)
    dataset = open_dataset(tmp_path, Settings())
    assert (dataset.label_texts, [len(x.labels) for x in dataset.splits]) == (tuple("abc"), [12, 9])
