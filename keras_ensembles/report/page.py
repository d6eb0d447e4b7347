"""Fills the report's templates. Jinja2 escapes every name, so that it stays text."""

import base64
import functools
import hashlib
import io
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from keras_ensembles import files
from keras_ensembles.ownership import is_page
from keras_ensembles.prediction.effects import label_of_interest, strongest_effects
from keras_ensembles.prediction.heat_maps import overlay
from keras_ensembles.report import plots
from keras_ensembles.report.findings import failures, next_steps
from keras_ensembles.report.mistakes import split_rows
from keras_ensembles.report.summary import (
    ENGINEERING_ROWS,
    alarms,
    explanations,
    headline,
    rows_by_value,
    summary_rows,
)
from keras_ensembles.report.templates import template_environment
from keras_ensembles.storage import folder, layout
from keras_ensembles.targets.inspectors.kinds import inspector
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.outputs import ReportData
from keras_ensembles.targets.target import Target

_MISTAKE_FIELDS = ("names", "labels", "predicted", "confidence", "images", "audio")


def write_report(run_dir: str | os.PathLike[str]) -> Path:
    """Writes `report.html` into a finished run's folder.

    The page is a single file with no outside resources. It needs neither the data set nor the
    member store.

    Args:
        run_dir: The folder that `train` or `distill` wrote.

    Returns:
        The path of the page.

    Raises:
        InputError: If the folder holds no finished run.

    Example:

    >>> write_report("runs/photos")  # doctest: +SKIP
    PosixPath('runs/photos/report.html')
    """
    run_dir = Path(run_dir)
    config, metrics = folder.read_records(run_dir)
    data, target = folder.read_report_data(run_dir, config), folder.load_target(run_dir, config)
    images = {name: plots.render(draw) for name, draw in plots.run_plots(data, target).items()}
    page = _render(
        "report.html",
        target,
        metrics,
        data,
        title=" + ".join(Path(x).name for x in np.atleast_1d(config.dataset or "arrays")),
        identity=config.identity,
        overview=config.plan.overview,
        plan=config.plan.rows(),
        plots=images,
        next_steps=next_steps(target, metrics, data),
        effects=[
            (x, plots.render(functools.partial(plots.effect, effect=x, target=target), (4.8, 2.6)))
            for x in strongest_effects(data, config.schema, target, label_of_interest(target, None))
        ],
        has_effects="effects_column" in data,
        heat_maps=_records(data, "heat_", ("images", "audio", "maps", "predicted", "labels")),
        refitted=str(data.get("refitted_kind", "")),
        duplicates=data.get("duplicates", ()),
        augmented=data.get("augmented_images", ()),
    )
    files.write_text(run_dir / layout.REPORT, page, is_page)
    return run_dir / layout.REPORT


def check_page_path(path: Path) -> None:
    """Raises an InputError unless a page can be written at `path` without losing a user's file."""
    files.check_writable(path.parent)
    files.check_replaceable(path, is_page)


def write_evaluation(
    path: Path, title: str, target: Target, metrics: Metrics, data: ReportData
) -> None:
    files.write_text(path, _render("evaluation.html", target, metrics, data, title=title), is_page)


def _render(
    template: str, target: Target, metrics: Metrics, data: ReportData, **variables: object
) -> str:
    environment = template_environment()
    environment.filters.update(percent="{:.1%}".format, png=data_url, overlay=overlay)
    script, rows = environment.get_template("report.js").render(), summary_rows(metrics)
    return environment.get_template(template).render(
        target=target,
        metrics=metrics,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        threshold_choices=[x._asdict() for x in inspector(target).threshold_choices(data)],
        by_value=rows_by_value(metrics),
        alarms=alarms(metrics),
        headline=headline(metrics),
        failures=failures(target, metrics, data),
        summary={k: x for k, x in rows.items() if k not in ENGINEERING_ROWS},
        engineering={k: x for k, x in rows.items() if k in ENGINEERING_ROWS},
        outlined=_records(data, "outlined_", ("images", "names")),
        explanations=explanations(metrics),
        prediction_plots=[
            (heading, caption, plots.render(functools.partial(draw, data=data)))
            for heading, caption, draw in target.report.plots(target.names, data)
        ],
        mistakes=_records(data, "mistake_", _MISTAKE_FIELDS),
        mistake_rows=split_rows(list(data.get("mistake_rows", ()))),
        **variables,
    )


def _records(data: ReportData, prefix: str, fields: Sequence[str]) -> list[dict[str, object]]:
    """Turns those of the arrays `prefix + field` that exist into a dictionary per row."""
    columns = {field: data[prefix + field] for field in fields if prefix + field in data}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def data_url(image: bytes | np.ndarray) -> str:
    """Returns a data URL for a PNG file's content, or for an array of pixels."""
    if isinstance(image, np.ndarray):
        png = io.BytesIO()
        Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(png, "PNG")
        image = png.getvalue()
    return f"data:image/png;base64,{base64.b64encode(image).decode()}"
