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
from keras_ensembles.ownership import head, is_plot, never
from keras_ensembles.spreadsheets import write_rows
from keras_ensembles.study.experiment import Experiment

NOT_RUN = "not run"
NOTHING = "–"
# Two runs can agree by chance, so a verdict or a confidence interval needs at least this many.
MIN_RUNS = 3
# This is the palette of Okabe and Ito, which suits readers with any kind of colour blindness.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
VGG_NOTE = "In real FLOPs, five VGG-5-32 cost 1.9 times one VGG-9-32, which favours that ensemble."
_LATEX_OPENING = "% Needs \\usepackage{booktabs}.\n"
# The PDF gets no date, so that rebuilding gives the same bytes.
_FIGURE_METADATA: dict[str, dict[str, None]] = {"png": {}, "pdf": {"CreationDate": None}}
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
    banner = experiment.banner
    sections = {heading: table for heading, table in sections.items() if not table.empty}
    csv = io.StringIO()
    write_rows(numbers.assign(warning=banner) if banner else numbers, csv)

    blocks = [f"# {_markdown(experiment.title)}", banner and f"**{_markdown(banner)}**", *notes]
    for heading, table in sections.items():
        blocks += [f"## {heading}", _markdown_table(table)]
    if figure is not None and figure_link(experiment) not in notes:
        blocks.append(figure_link(experiment))

    caption = ". ".join(filter(None, [banner, experiment.title]))
    tables = (_latex_table(table, f"{caption}. {heading}.") for heading, table in sections.items())
    # The LaTeX file comes first, since it is what marks the others as the package's own.
    texts = {
        "tex": _LATEX_OPENING + "\n".join(tables),
        "md": "\n\n".join(filter(None, blocks)) + "\n",
        "csv": csv.getvalue(),
    }
    earlier = _earlier_outputs(experiment, folder, f"{numbers.columns[0]},")
    for suffix in (*texts, *(_FIGURE_METADATA if figure else ())):
        files.check_replaceable(folder / f"{experiment.name}.{suffix}", earlier.__contains__)
    for suffix, text in texts.items():
        files.write_text(folder / f"{experiment.name}.{suffix}", text, earlier.__contains__)
    for suffix in _FIGURE_METADATA:
        files.remove(folder / f"{experiment.name}.{suffix}", earlier.__contains__)
    if figure is not None:
        _save_figure(figure, experiment, folder)


def _earlier_outputs(experiment: Experiment, folder: Path, csv_opening: str) -> set[Path]:
    """Returns the files that `write_tables` has written for this experiment."""
    openings = {"tex": _LATEX_OPENING, "md": "# ", "csv": csv_opening}
    paths = {x: folder / f"{experiment.name}.{x}" for x in (*openings, *_FIGURE_METADATA)}
    own = {paths[x] for x, text in openings.items() if head(paths[x]).startswith(text.encode())}
    if paths["md"] in own and figure_link(experiment).encode() in paths["md"].read_bytes():
        own |= {paths[suffix] for suffix in _FIGURE_METADATA if is_plot(paths[suffix])}
    return own if paths["tex"] in own else set()


def _save_figure(figure: Figure, experiment: Experiment, folder: Path) -> None:
    if experiment.banner:
        figure.suptitle(experiment.banner, color="#b00020", size=9, wrap=True, parse_math=False)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(bool(axes.images))
    for suffix, metadata in _FIGURE_METADATA.items():
        with files.staged(folder / f"{experiment.name}.{suffix}", never) as temporary:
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
