"""Recognises data for tasks that the package does not do, so that a message can say so."""

import re
from collections.abc import Iterable

from keras_ensembles.data.formatting import format_flag
from keras_ensembles.errors import InputError

_FILE_KINDS = {
    "sounds in M4A, AAC or WMA": "m4a|aac|wma",
    "videos": "mp4|avi|mov|mkv|webm|mpe?g|wmv|m4v",
    "documents": "pdf|docx?|odt|rtf|pptx?|html?|eml|txt",
    "volumes and point clouds": r"nii|nii\.gz|nrrd|mha|ply|stl|obj|las",
}
_ADVICE = {
    "sounds in M4A, AAC or WMA": "Convert them to WAV, FLAC, Ogg or MP3.",
    "videos": "Save frames as images, and keep each video's together with --group_pattern.",
    "documents": "Put their text in a table, or save their pages as images.",
    "volumes and point clouds": "Save slices or views of them as images.",
}
# Each entry has the names of the columns that together locate a region, without any separators.
_REGION_COLUMNS = (
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "left top right bottom",
    *(
        f"{corner} {size}"
        for corner in ("x y", "xmin ymin", "left top", "cx cy", "xcenter ycenter")
        for size in ("w h", "width height")
    ),
    *("bbox", "bboxes", "boxes", "boundingbox", "polygon", "segmentation", "encodedpixels", "rle"),
    "regionshapeattributes",
)


def unsupported_files(names: Iterable[str]) -> str | None:
    """Returns a sentence with advice if most of the names are of videos, documents or the like."""
    names = list(names)
    for kind, suffixes in _FILE_KINDS.items():
        if 2 * sum(bool(re.search(rf"\w\.({suffixes})$", x, re.I)) for x in names) > len(names):
            return f"{kind[0].upper()}{kind[1:]} are not supported. {_ADVICE[kind]}"
    return None


def check_no_regions(columns: Iterable[str]) -> None:
    """Raises an InputError if these columns of a table of images hold boxes or outlines."""
    by_key = {
        re.sub(r"^(objects|b?box(?=[\W_]))|[\W_]", "", name.lower()): name for name in columns
    }
    for keys in map(str.split, _REGION_COLUMNS):
        if by_key.keys() >= set(keys):
            names = [by_key[key] for key in keys]
            raise InputError(
                f"The table marks regions of its images, in {', '.join(names)}. Object detection "
                "and segmentation are not supported. Crop each region to a file of its own, or "
                f"pass {format_flag('ignore_columns', *names)} to label whole images. If these are "
                "inputs, name them in --number_columns."
            )
