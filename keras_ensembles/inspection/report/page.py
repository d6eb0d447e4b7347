"""Fills the report's template. Jinja2 escapes every name, so that it stays text."""

import base64
import functools
import io
import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from keras_ensembles import files
from keras_ensembles.inspection.heat_maps import overlaid
from keras_ensembles.inspection.report import plots
from keras_ensembles.inspection.summary import summary_rows
from keras_ensembles.storage import folder
from keras_ensembles.targets.kinds import restore_target
from keras_ensembles.targets.target import Evidence

# Each plot, with the evidence that it needs.
_PLOTS = {
    "curves": (plots.learning_curves, "curves"),
    "size": (plots.ensemble_size, "curves"),
    "examples": (plots.accuracy_by_examples, "accuracy_by_examples"),
    "importance": (plots.importance, "importance_column"),
}


def write_report(run_dir: str | os.PathLike[str]) -> Path:
    """Writes `report.html` into a finished run's folder, and returns its path."""
    run_dir = Path(run_dir)
    config, metrics = folder.read_records(run_dir)
    evidence = folder.read_evidence(run_dir, config)
    target = restore_target(config["target"])
    images = {
        key: plots.render(functools.partial(draw, evidence=evidence))
        for key, (draw, needed) in _PLOTS.items()
        if len(evidence.get(needed, ()))
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_ensembles.inspection.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        percent=lambda share: f"{100 * share:.1f}%", png=_data_url, encoded=_png
    )
    page = environment.get_template("template.html").render(
        title=Path(config["dataset"] or "arrays").name,
        identity=config["identity"],
        understood=config["understood"],
        metrics=metrics,
        plots=images,
        figures=summary_rows(metrics),
        answer_plots=[
            (heading, caption, plots.render(functools.partial(draw, evidence=evidence)))
            for heading, caption, draw in target.plots()
        ],
        mistakes=_mistakes(evidence),
        heat_maps=_heat_maps(evidence),
        refitted=str(evidence.get("refitted_kind", "")),
        augmented=[_png(image) for image in evidence.get("augmented_images", ())],
    )
    files.write_text(run_dir / folder.REPORT, page)
    return run_dir / folder.REPORT


def _mistakes(evidence: Evidence) -> list[dict[str, Any]]:
    keys = ("names", "labels", "predicted", "confidence", "rows", "images")
    columns = {key: evidence[f"mistake_{key}"] for key in keys if f"mistake_{key}" in evidence}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _heat_maps(evidence: Evidence) -> list[dict[str, Any]]:
    columns = (evidence.get(f"heat_{key}", ()) for key in ("images", "maps", "predicted"))
    return [
        {"image": _png(image), "heat": _png(overlaid(image, heat)), "predicted": predicted}
        for image, heat, predicted in zip(*columns, strict=True)
    ]


def _png(pixels: np.ndarray) -> bytes:
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(png, "PNG")
    return png.getvalue()


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
