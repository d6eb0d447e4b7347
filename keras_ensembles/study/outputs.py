"""Writes an experiment's tables and figures. A changed experiment is labelled in every file."""

import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from keras_ensembles import files
from keras_ensembles.spreadsheets import write_rows
from keras_ensembles.study.experiment import Experiment

NOT_RUN = "not run"
NOTHING = "–"
# Two runs can agree by chance, so a verdict or a confidence interval needs at least this many.
MIN_RUNS = 3
# This is the palette of Okabe and Ito, which suits readers with any kind of colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
VGG_NOTE = "In real FLOPs, five VGG-5-32 cost 1.9 times one VGG-9-32, which favours that ensemble."
_LATEX = {"±": r"$\pm$", "×": r"$\times$", "–": "--", "≤": r"$\le$"}


def plus_minus(mean: float, std: float, absent: str = NOTHING, digits: int = 2) -> str:
    """Formats "mean ± std". A missing std is left out, and a missing mean gives `absent`."""
    if pd.isna(mean):
        return absent
    return f"{mean:.{digits}f}" if pd.isna(std) else f"{mean:.{digits}f} ± {std:.{digits}f}"


def half_interval(std: Any, runs: Any) -> Any:
    """Returns the half-width of a mean's 95% confidence interval, by Student's t.

    It takes numbers or pandas series. The result is NaN where there are fewer than `MIN_RUNS` runs.
    """
    degrees_of_freedom = np.where(runs >= MIN_RUNS, runs - 1, np.nan)
    return stats.t.ppf(0.975, degrees_of_freedom) * std / runs**0.5


def figure_link(experiment: Experiment) -> str:
    """Returns the Markdown that shows the experiment's figure."""
    return f"![{experiment.name}]({experiment.name}.png)"


def signed(value: float) -> str:
    """Formats a difference with its sign and two decimals."""
    return NOTHING if pd.isna(value) else f"{value:+z.2f}"


def write_tables(
    experiment: Experiment,
    folder: Path,
    numbers: pd.DataFrame,
    sections: Mapping[str, pd.DataFrame],
    notes: Sequence[str] = (),
    figure: Figure | None = None,
) -> None:
    """Writes `numbers` as CSV, and the text tables in `sections` as Markdown and LaTeX.

    The figure comes last on the Markdown page, unless one of the `notes` is its `figure_link`.
    """
    name = experiment.name
    banner = experiment.banner
    sections = {heading: table for heading, table in sections.items() if not table.empty}
    csv = io.StringIO()
    write_rows(numbers.assign(warning=banner) if banner else numbers, csv)
    files.write_text(folder / f"{name}.csv", csv.getvalue())

    blocks = [f"# {_markdown(experiment.title)}", banner and f"**{_markdown(banner)}**", *notes]
    for heading, table in sections.items():
        blocks += [f"## {heading}", _markdown_table(table)]
    if figure is not None:
        if figure_link(experiment) not in notes:
            blocks.append(figure_link(experiment))
        _save_figure(figure, experiment, folder)
    else:
        for suffix in ("png", "pdf"):
            (folder / f"{name}.{suffix}").unlink(missing_ok=True)
    files.write_text(folder / f"{name}.md", "\n\n".join(filter(None, blocks)) + "\n")

    caption = ". ".join(filter(None, [banner, experiment.title]))
    tables = (_latex_table(table, f"{caption}. {heading}.") for heading, table in sections.items())
    files.write_text(
        folder / f"{name}.tex", "% Needs \\usepackage{booktabs}.\n" + "\n".join(tables)
    )


def _save_figure(figure: Figure, experiment: Experiment, folder: Path) -> None:
    if experiment.banner:
        figure.suptitle(experiment.banner, color="#b00020", size=9, wrap=True, parse_math=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(bool(axes.images))
    # The PDF gets no date, so that rebuilding gives the same bytes.
    for suffix, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
        with files.staged(folder / f"{experiment.name}.{suffix}") as temporary:
            figure.savefig(temporary, dpi=150, metadata=metadata, bbox_inches="tight")


def _markdown(text: object) -> str:
    """Returns the text on one line, with Markdown's special characters escaped."""
    return re.sub(r"([\\|*<>\[\]`])", r"\\\1", " ".join(str(text).split()))


def _markdown_table(table: pd.DataFrame) -> str:
    lines = [table.columns, ["---"] * table.shape[1], *table.to_numpy()]
    return "\n".join(f"| {' | '.join(map(_markdown, line))} |" for line in lines)


def _latex_table(table: pd.DataFrame, caption: str) -> str:
    escaped = pd.DataFrame([caption]).style.format(escape="latex").hide().hide(axis=1).to_string()
    style = table.astype(str).style.format(escape="latex").format_index(escape="latex", axis=1)
    text = style.hide().to_latex(caption=escaped.strip(), hrules=True, position_float="centering")
    return str(text).translate(str.maketrans(_LATEX))
