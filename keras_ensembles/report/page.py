"""Fills the report's template. Jinja2 escapes every name, so that it stays text."""

import base64
import functools
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from keras_ensembles import files
from keras_ensembles.analysis.heat_maps import overlaid
from keras_ensembles.report import plots
from keras_ensembles.runs import folder

# Each plot, with the evidence that it needs.
_PLOTS = {
    "curves": (plots.learning_curves, "curves"),
    "size": (plots.ensemble_size, "curves"),
    "reliability": (plots.reliability_diagram, "confidence"),
    "answered": (plots.share_answered, "confidence"),
    "examples": (plots.accuracy_by_examples, "accuracy_by_examples"),
    "importance": (plots.importance, "importance_column"),
}


def write_report(run_dir: str | os.PathLike[str]) -> Path:
    """Writes `report.html` into a finished run's folder, and returns its path."""
    run_dir = Path(run_dir)
    config, metrics = folder.read_records(run_dir)
    evidence = files.read_arrays(run_dir / folder.EVIDENCE)
    names = config["class_names"]
    images = {
        key: plots.render(functools.partial(draw, evidence=evidence))
        for key, (draw, needed) in _PLOTS.items()
        if len(evidence.get(needed, ()))
    }
    side = min(4 + 0.25 * len(names), 10)
    images["confusion"] = plots.render(
        lambda axes: plots.confusion(axes, evidence, names), (side, side)
    )
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_ensembles", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(percent=lambda share: f"{100 * share:.1f}%", png=_data_url)
    page = environment.get_template("template.html").render(
        title=Path(config["dataset"] or "arrays").name,
        identity=config["identity"],
        understood=config.get("understood"),
        metrics=metrics,
        plots=images,
        mistakes=_mistakes(evidence, names),
        heat_maps=_heat_maps(evidence, names),
        refitted=str(evidence.get("refitted_kind", "")),
        augmented=[_png(image) for image in evidence.get("augmented_images", ())],
    )
    files.write_text(run_dir / folder.REPORT, page)
    return run_dir / folder.REPORT


def _mistakes(evidence: plots.Evidence, names: Sequence[str]) -> list[dict[str, Any]]:
    def column(name: str) -> np.ndarray:  # Format version 1 has rows of the whole columns.
        return (
            evidence[name][evidence["mistakes"]]
            if "mistakes" in evidence
            else evidence[f"mistake_{name}"]
        )

    images, rows = evidence.get("mistake_images"), evidence.get("mistake_rows")
    return [
        {
            "name": str(name if rows is None else rows[at]),
            "label": names[column("labels")[at]],
            "predicted": names[column("predicted")[at]],
            "confidence": column("confidence")[at],
            "image": None if images is None else _png(images[at]),
        }
        for at, name in enumerate(evidence["mistake_names"])
    ]


def _heat_maps(evidence: plots.Evidence, names: Sequence[str]) -> list[dict[str, Any]]:
    columns = (evidence.get(f"heat_{key}", ()) for key in ("images", "maps", "predicted"))
    return [
        {"image": _png(image), "heat": _png(overlaid(image, heat)), "predicted": names[predicted]}
        for image, heat, predicted in zip(*columns, strict=True)
    ]


def _png(pixels: np.ndarray) -> bytes:
    png = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(png, "PNG")
    return png.getvalue()


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
