"""Outlines the defects in an anomaly map, as boxes and as masks in the file's own pixels."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import Self

import numpy as np
import scipy
from PIL import Image, ImageDraw, PngImagePlugin

from keras_ensembles import files
from keras_ensembles.data.examples import Features
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.preprocessor import Preprocessor
from keras_ensembles.ownership import head
from keras_ensembles.prediction.heat_maps import resized
from keras_ensembles.targets.outputs import Outputs

Box = list[int]  # These are the left, top, right and bottom edges.

_STEPS_PER_PATCH = 7
_MAX_REGIONS = 20
# A peak counts from this multiple of a normal score, since a score averages several patches.
_MIN_PEAK = 1.4
_OUTLINE_COLOUR = (0, 200, 255)
_SOFTWARE = "keras_ensembles"


def patch_encoder(preprocessor: Preprocessor) -> BackboneEncoder | None:
    """Returns the encoder that gives anomaly maps, if the run has one."""
    encoders = (x for x in preprocessor.encoders if isinstance(x, BackboneEncoder))
    return next((encoder for encoder in encoders if encoder.patches), None)


@dataclasses.dataclass(frozen=True, eq=False)
class Outline:
    """The defects of one image, as a grid with a number from 1 for each, the strongest first."""

    numbers: np.ndarray

    @classmethod
    def of(cls, anomaly_map: np.ndarray, min_peak: float, is_defective: bool | None) -> Self:
        """Outlines each peak at half its height. A defective image has at least one outline."""
        shape = [_STEPS_PER_PATCH * size for size in anomaly_map.shape]
        numbers, floor = np.zeros(shape, np.uint8), float(np.median(anomaly_map))
        if is_defective is False:
            return cls(numbers)
        heights = resized(anomaly_map, shape, Image.Resampling.BILINEAR).copy()
        remaining = heights.copy()
        for number in range(1, _MAX_REGIONS + 1):
            peak = remaining.flat[place := remaining.argmax()]
            if peak == -np.inf or (peak < min_peak and (number > 1 or not is_defective)):
                break
            components = scipy.ndimage.label(heights >= (peak + min(floor, peak)) / 2)[0]
            region = components == components.flat[place]
            remaining[region] = -np.inf
            # What touches a stronger region is that one's slope.
            numbers[region] = numbers[region] if numbers[region].any() else number
        return cls(numbers)

    def boxes(self, size: Sequence[int]) -> list[Box]:
        """Returns a box around each defect, in an image of this height and width."""
        vertical, horizontal = np.divide(size[:2], self.numbers.shape)
        return [
            [
                int(columns.start * horizontal),
                int(rows.start * vertical),
                min(math.ceil(columns.stop * horizontal), int(size[1])),
                min(math.ceil(rows.stop * vertical), int(size[0])),
            ]
            for rows, columns in filter(None, scipy.ndimage.find_objects(self.numbers))
        ]

    def mask(self, size: Sequence[int]) -> Image.Image:
        """Returns an image of this height and width, which is white on the defects."""
        mask = Image.fromarray(np.uint8(255) * (self.numbers > 0))
        return mask.resize((size[1], size[0]), Image.Resampling.NEAREST)


def outlines(encoder: BackboneEncoder, features: Features, outputs: Outputs) -> list[Outline]:
    """Returns each example's outline. In an anomaly run, only an anomalous image has defects."""
    assert encoder.patches
    maps, min_peak = encoder.anomaly_maps(features), _MIN_PEAK * encoder.patches["normal_score"]
    flags = outputs["anomalous"].tolist() if "anomalous" in outputs else [None] * len(maps)
    return [Outline.of(x, min_peak, flag) for x, flag in zip(maps, flags, strict=True)]


def with_boxes(image: np.ndarray, boxes: Sequence[Box], scale: float = 1.0) -> np.ndarray:
    """Returns the image with a frame around each box, whose edges are multiplied by `scale`."""
    draw = ImageDraw.Draw(picture := Image.fromarray(image).convert("RGB"))
    width = max(max(picture.size) // 160, 1)
    for box in boxes:
        edges = scale * np.array(box) + 2 * width * np.array([-1, -1, 1, 1])
        draw.rectangle(edges.tolist(), outline=_OUTLINE_COLOUR, width=width)
    return np.asarray(picture)


class MaskFolder:
    """Writes a PNG file for each image, under the image's own name where that is free."""

    def __init__(self, folder: Path) -> None:
        files.check_writable(folder)
        self._folder, self._taken = folder, set[str]()

    def write(self, name: str, mask: Image.Image) -> str:
        """Returns the path of the file."""
        source = PurePath(name)
        longer = f"{source.parent.name}_{source.stem}"
        stems = (source.stem, longer, f"{longer}_{len(self._taken)}")
        self._taken.add((stem := next(x for x in stems if x.lower() not in self._taken)).lower())
        (info := PngImagePlugin.PngInfo()).add_text("Software", _SOFTWARE)
        with files.staged(path := self._folder / f"{stem}.png", _is_mask) as temporary:
            mask.save(temporary, "PNG", pnginfo=info, compress_level=1)
        return str(path)


def _is_mask(path: Path) -> bool:
    return f"Software\0{_SOFTWARE}".encode() in head(path, 100)
