"""Scores the outlines of defects against the user's masks, and collects pictures of them."""

import collections
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from keras_ensembles.data.dataset import Split
from keras_ensembles.data.examples import Features, take_rows
from keras_ensembles.data.file_types import files_below
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.images.image_files import read_image, visible_entries
from keras_ensembles.data.images.masks import MASK_NAME, image_name
from keras_ensembles.data.schema import IMAGE, Schema
from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.engine.libraries import sklearn
from keras_ensembles.errors import get_logger
from keras_ensembles.evaluation.mistakes import thumbnails
from keras_ensembles.prediction.heat_maps import at_image_size, patch_heat_maps, resized
from keras_ensembles.prediction.regions import outlines, with_boxes
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.outputs import Outputs

_log = get_logger(__name__)

_FOLDERS_ABOVE = 3  # Masks are looked for this far above an image, as from `set/test/crack/`.
_SCORED_PIXELS = 5000  # The pixel ROC AUC takes about this many from each image.
_MAX_PICTURES = 12


def outline_metrics(
    encoder: BackboneEncoder, split: Split, rows: pd.DataFrame, features: Features, outputs: Outputs
) -> Metrics:
    """Scores the images that have a mask with a defect in it. Without any, it returns nothing."""
    peaks, overlaps, truths, scores = [], [], [], []
    for row, path in find_masks([Path(x) for x in split.names or ()]).items():
        try:
            pixels = read_image(path, Schema(first_bands=True)).max(axis=-1)
        except UnreadableFileError as error:
            _log.warning("The mask %s cannot be read (%s).", path, error)
            continue
        if not (truth := pixels > pixels.max() / 2).any():
            continue
        own_features, own_outputs = (take_rows(x, np.array([row])) for x in (features, outputs))
        (heat,) = patch_heat_maps(encoder, rows.iloc[[row]], own_features)
        peaks.append(truth.flat[at_image_size(heat, truth.shape).argmax()])
        found = np.asarray(outlines(encoder, own_features, own_outputs)[0].mask(truth.shape)) > 0
        overlaps.append(np.sum(found & truth) / np.sum(found | truth))
        (anomaly_map,) = encoder.anomaly_maps(own_features)
        sample = np.append(
            np.arange(0, truth.size, truth.size // _SCORED_PIXELS | 1), truth.argmax()
        )
        truths.append(truth.flat[sample])
        scores.append(resized(anomaly_map, truth.shape, Image.Resampling.BILINEAR).flat[sample])
    if not peaks or np.hstack(truths).all():
        return {}
    return {
        "masks": len(peaks),
        "peak_on_defect": float(np.mean(peaks)),
        "pixel_roc_auc": float(sklearn.metrics.roc_auc_score(np.hstack(truths), np.hstack(scores))),
        "mean_iou": float(np.mean(overlaps)),
    }


def outlined_pictures(
    encoder: BackboneEncoder, split: Split, rows: pd.DataFrame, features: Features, outputs: Outputs
) -> dict[str, np.ndarray]:
    """Returns the images with the strongest defects, each whole and with its boxes drawn."""
    strongest = np.argsort(-encoder.anomaly_maps(features).max(axis=(1, 2)))[:_MAX_PICTURES]
    found = outlines(encoder, take_rows(features, strongest), take_rows(outputs, strongest))
    images = thumbnails(np.stack(list(rows[encoder.columns[0]].iloc[strongest])))
    boxes = [outline.boxes(images.shape[1:3]) for outline in found]
    has_boxes = np.array(list(map(bool, boxes)))
    return {
        "outlined_images": np.stack(list(map(with_boxes, images, boxes)))[has_boxes],
        "outlined_names": np.array(list(map(split.name, strongest)))[has_boxes],
    }


def find_masks(images: Sequence[Path]) -> dict[int, Path]:
    """Returns the mask of each row that has one: beside its image, or in a folder of masks."""
    own_folders = {image.absolute().parent for image in images if image.suffix}
    above = {x for folder in own_folders for x in [folder, *folder.parents][:_FOLDERS_ABOVE]}
    by_name: dict[str, list[Path]] = collections.defaultdict(list)
    for entry in sorted(
        x for folder in above for x in _entries(folder) if MASK_NAME.search(x.stem)
    ):
        for path in (
            files_below(entry, IMAGE) if entry.is_dir() else [entry] * (entry.parent in own_folders)
        ):
            by_name[image_name(path)].append(path)
    counts, classes, masks = (
        collections.Counter(x.stem for x in images),
        {x.name for x in own_folders},
        {},
    )
    for row, image in enumerate(images):
        # A mask in no class's folder belongs to an image only if no other has its name.
        for path in by_name.get(image.stem, ()):
            is_loose = path.parent.name not in classes and counts[image.stem] == 1
            if is_loose or path.parent.name == image.absolute().parent.name:
                masks[row] = path
    return masks


def _entries(folder: Path) -> list[Path]:
    try:
        return visible_entries(folder)
    except OSError:  # A folder above the user's own need not be readable.
        return []
