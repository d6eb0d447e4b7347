"""Writes the scorecard's tables into `docs/results.md`, and draws its picture."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.scorecard.catalogue import CATALOGUE
from benchmarks.scorecard.measure import Record

_ROOT = Path(__file__).parents[2]
RECORDS = _ROOT / "figures" / "scorecard.json"
_PAGE, _PICTURE = _ROOT / "docs" / "results.md", _ROOT / "docs" / "pictures" / "scorecard.png"
_OPTIONAL = ("recall", "peer_loss", "quantized_result")
_GENERATED = "Generated series: "


def as_table(records: Mapping[str, Record]) -> pd.DataFrame:
    """Returns a row for each run, in the catalogue's order."""
    records = dict(sorted(records.items(), key=lambda x: list(CATALOGUE).index(x[0].split("|")[0])))
    runs = pd.DataFrame(list(records.values()))
    runs = runs.assign(**{x: np.nan for x in _OPTIONAL if x not in runs})
    runs[["set", "size", "seed", "variant"]] = [key.split("|") for key in records]
    runs[["low", "high"]] = runs["interval"].tolist()
    return runs.assign(
        size=runs["size"].astype(int),
        family=[CATALOGUE[name].family for name in runs["set"]],
        holds=runs["result"].between(runs["low"], runs["high"]),
        to_peer=runs["loss"] / runs["peer_loss"],
    )


def write(records: Mapping[str, Record]) -> None:
    """Replaces the text between each pair of the page's markers."""
    runs = as_table(records)
    default = runs[runs["variant"] == "default"]
    is_generated = default["family"].str.startswith(_GENERATED)
    real, page = default[~is_generated], _PAGE.read_text("utf-8")
    tables = {
        "promises": _by_family(real, _promises),
        "costs": _by_family(real, _costs),
        "series": _by_family(default[is_generated].assign(family=lambda x: x["set"]), _series),
        "images": _images(runs[runs["family"] == "Images"]),
    }
    for name, table in tables.items():
        pattern = rf"(<!-- scorecard: {name} -->\n).*?(<!-- end -->)"
        page = re.sub(pattern, rf"\1{_markdown(table)}\n\2", page, flags=re.S)
    _PAGE.write_text(page, "utf-8")
    _picture(real).savefig(_PICTURE, dpi=110)


def _by_family(runs: pd.DataFrame, row: Callable[[pd.DataFrame], dict[str, str]]) -> pd.DataFrame:
    parts = [*runs.groupby("family", sort=False), ("**All**", runs)]
    return pd.DataFrame([{"Data": name} | row(part) for name, part in parts])


def _mean(values: pd.Series, form: str) -> str:
    return "–" if values.isna().all() else format(values.mean(), form)


def _promises(runs: pd.DataFrame) -> dict[str, str]:
    coverage = runs["coverage"].dropna()
    return {
        "Runs": str(len(runs)),
        "The 95% interval holds the result": f"{runs['holds'].mean():.0%}",
        "Coverage, for 90%": _mean(coverage, ".1%"),
        "Runs under 80%": str(sum(coverage < 0.8)) if len(coverage) else "–",
        "Recall, for 90%": _mean(runs["recall"], ".1%"),
        "Calibration error": _mean(runs["calibration_error"], ".3f"),
        "Loss over the best peer's": _mean(
            pd.Series(np.exp(np.log(runs["to_peer"]).mean())), ".2f"
        ),
    }


def _costs(runs: pd.DataFrame) -> dict[str, str]:
    return {
        f"`{command}`, {unit}": format(runs[f"{command}_{key}"].median(), form)
        for command in ("train", "predict")
        for key, unit, form in (
            ("core_seconds", "core-seconds", ".1f"),
            ("megabytes", "MB", ",.0f"),
        )
    }


def _series(runs: pd.DataFrame) -> dict[str, str]:
    return {
        "Runs": str(len(runs)),
        "Validated forward": str(sum(runs["validation"] == "time")),
        "Coverage, for 90%": _mean(runs["coverage"], ".1%"),
        "Runs under 70%": str(sum(runs["coverage"] < 0.7)),
        "RMSE over its estimate, median": f"{(runs['result'] / runs['estimate']).median():.2f}",
    }


def _images(runs: pd.DataFrame) -> pd.DataFrame:
    """Returns the accuracy of every seed, for each set, variant and size."""
    quantized = runs[runs["variant"] == "default"].dropna(subset="quantized_result")
    runs = pd.concat(
        [runs, quantized.assign(variant="quantized", result=quantized["quantized_result"])]
    )
    cells = runs.sort_values("seed").groupby(["set", "variant", "size"])["result"]
    table = cells.agg(lambda x: ", ".join(f"{100 * value:.1f}" for value in x)).unstack()
    table = table.fillna("not run").rename(columns="N = {}".format).reset_index()
    return table.rename(columns={"set": "Set", "variant": "Settings"})


def _markdown(table: pd.DataFrame) -> str:
    lines = [list(table), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _picture(runs: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    accuracy, rmse, coverage = figure.subplots(1, 3)
    for holds, color in ((True, "tab:blue"), (False, "tab:orange")):
        own = runs[runs["holds"] == holds]
        classes, numbers = (own[own["metric"] == x] for x in ("accuracy", "rmse"))
        label = "In the 95% interval" if holds else "Outside it"
        accuracy.hlines(classes["result"], classes["low"], classes["high"], color, alpha=0.3)
        accuracy.scatter(classes["estimate"], classes["result"], 12, color, label=label)
        relative = numbers[["low", "high", "result"]].div(numbers["estimate"], axis=0)
        rmse.vlines(numbers["examples"], relative["low"], relative["high"], color, alpha=0.15)
        rmse.scatter(numbers["examples"], relative["result"], 12, color)
    accuracy.axline((1, 1), slope=1, color="grey", linewidth=1)
    accuracy.set(xlabel="Accuracy that the run promised", ylabel="Accuracy on new data")
    accuracy.legend(frameon=False)
    rmse.axhline(1, color="grey", linewidth=1)
    rmse.set(xlabel="Training rows", ylabel="RMSE on new data, over the promised")
    coverage.hist(runs["coverage"].dropna(), np.linspace(0.5, 1, 26), color="tab:blue")
    coverage.axvline(0.9, color="grey", linewidth=1)
    coverage.set(xlabel="Coverage of the 90% sets and intervals", ylabel="Runs")
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return figure
