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
from keras_ensembles.errors import InputError
from keras_ensembles.inspection.heat_maps import overlaid
from keras_ensembles.inspection.report import plots
from keras_ensembles.inspection.summary import alarms, summary_rows
from keras_ensembles.storage import folder
from keras_ensembles.targets.kinds import restore_target
from keras_ensembles.targets.target import ReportData, Target

# Each plot, with the evidence that it needs and the least length of that. One dot is no plot.
_PLOTS = {
    "curves": (plots.learning_curves, "curves", 1),
    "size": (plots.ensemble_size, "accuracy_by_size", 2),
    "examples": (plots.accuracy_by_examples, "accuracy_by_examples", 2),
    "importance": (plots.importance, "importance_column", 1),
}
_MARK = '<meta name="generator" content="keras_ensembles">'


def write_report(run_dir: str | os.PathLike[str]) -> Path:
    """Writes `report.html` into a finished run's folder, and returns its path."""
    run_dir = Path(run_dir)
    config, metrics = folder.read_records(run_dir)
    evidence, target = folder.read_report_data(run_dir, config), restore_target(config["target"])
    images = {
        key: plots.render(functools.partial(draw, evidence=evidence, target=target))
        for key, (draw, needed, least) in _PLOTS.items()
        if len(evidence.get(needed, ())) >= least
    }
    page = _page(
        "report.html",
        target,
        metrics,
        evidence,
        title=Path(config["dataset"] or "arrays").name,
        identity=config["identity"],
        overview=config["understood"],
        plots=images,
        heat_maps=_lines(evidence, "heat_", ("images", "maps", "predicted", "labels")),
        refitted=str(evidence.get("refitted_kind", "")),
        augmented=evidence.get("augmented_images", ()),
    )
    files.write_text(run_dir / folder.REPORT, page)
    return run_dir / folder.REPORT


def check_page(path: Path) -> None:
    files.check_writable(path.parent)
    if path.exists() and not (path.is_file() and _MARK.encode() in path.read_bytes()[:999]):
        raise InputError(f"{path} exists and is no earlier page of ours. Choose another --output.")


def write_evaluation(
    path: Path, title: str, target: Target, metrics: dict[str, Any], evidence: ReportData
) -> None:
    files.write_text(path, _page("evaluation.html", target, metrics, evidence, title=title))


def _page(
    name: str, target: Target, metrics: dict[str, Any], evidence: ReportData, **more: Any
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_ensembles.inspection.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(
        percent=lambda share: f"{100 * share:.1f}%", png=_data_url, overlaid=overlaid
    )
    return environment.get_template(name).render(
        target=target,
        metrics=metrics,
        alarms=alarms(metrics),
        figures=summary_rows(metrics),
        answer_plots=[
            (heading, caption, plots.render(functools.partial(draw, evidence=evidence)))
            for heading, caption, draw in target.plots()
        ],
        mistakes=_lines(
            evidence, "mistake_", ("names", "labels", "predicted", "confidence", "rows", "images")
        ),
        **more,
    )


def _lines(evidence: ReportData, prefix: str, keys: Sequence[str]) -> list[dict[str, Any]]:
    columns = {key: evidence[prefix + key] for key in keys if prefix + key in evidence}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _data_url(image: bytes | np.ndarray) -> str:
    """Of a PNG, or of pixels."""
    if isinstance(image, np.ndarray):
        Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(
            png := io.BytesIO(), "PNG"
        )
        image = png.getvalue()
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"
