"""The data sets of the scorecard. A new set is one line of `CATALOGUE`."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.scorecard.series import KINDS, series

Split = tuple[pd.DataFrame, pd.DataFrame]  # These are the examples to train on, and the new ones.
# It takes the folder of unpacked archives, a size and a seed.
Drawer = Callable[[Path, int, int], Split]

_MAX_NEW_ROWS = 1000
_NEW_TEXTS = 400
_NEW_IMAGES = 240
_HARD_CIFAR = ("baby", "boy", "girl", "man", "woman", "beaver", "otter", "seal", "shrew", "mouse")


class Entry(NamedTuple):
    """A data set, whose target is in the column `label`.

    Attributes:
        family: The row of the summary that it counts in.
        draw: Returns one split.
        sizes: The numbers of rows to train on or, for texts and images, of examples per class.
        seeds: The number of seeds at each size.
        settings: What a user would have to pass, to say what the data mean.
    """

    family: str
    draw: Drawer
    sizes: Sequence[int]
    seeds: int = 1
    settings: Mapping[str, object] = {}


def _read(root: Path, name: str, label: str, dropped: Sequence[str] = ()) -> pd.DataFrame:
    table = pd.read_csv(root / name).drop(columns=["rownames", *dropped], errors="ignore")
    return table.dropna(subset=label).rename(columns={label: "label"})


def _at_random(table: pd.DataFrame, size: int, seed: int) -> Split:
    table = table.sample(frac=1, random_state=seed)
    size = min(size, 2 * len(table) // 3)
    return table[:size], table[size : size + _MAX_NEW_ROWS]


def _per_class(table: pd.DataFrame, size: int, seed: int, new: int) -> Split:
    """Every size and seed has the same new examples, and a larger size holds a smaller one."""
    table = table.sample(frac=1, random_state=0)
    is_new = table.groupby("label").cumcount() < max(new // table["label"].nunique(), 1)
    pool = table[~is_new].sample(frac=1, random_state=seed)
    return pool.groupby("label").head(size), table[is_new]


def real_table(name: str, label: str, family: str = "Tables") -> Entry:
    """The first seed of 250 rows is the published split, on which `best_peer` was measured."""

    def draw(root: Path, size: int, seed: int) -> Split:
        train, new = (_read(root, f"real_tables/{name}_{x}.csv", label) for x in ("train", "test"))
        return (
            (train, new)
            if (size, seed) == (250, 0)
            else _at_random(pd.concat([train, new]), size, seed)
        )

    return Entry(family, draw, (100, 250))


def table(family: str, path: str, label: str, *dropped: str, **settings: object) -> Entry:
    def draw(root: Path, size: int, seed: int) -> Split:
        return _at_random(_read(root, path, label, dropped), size, seed)

    return Entry(family, draw, (1000,) if family == "Rare outcomes" else (200,), 1, settings)


def regression(name: str) -> Entry:
    def draw(root: Path, size: int, seed: int) -> Split:
        label = pd.read_csv(root / "regression/index.csv", index_col="name").loc[name, "target"]
        return _at_random(_read(root, f"regression/{name}.csv", str(label)), size, seed)

    return Entry("Regression", draw, (200,), 1, {"target": "number"})


def in_time(name: str, label: str, *dropped: str, query: str = "", **settings: object) -> Entry:
    """The new rows are the next fifth."""

    def draw(root: Path, size: int, seed: int) -> Split:
        rows = _read(root, f"raw_tables/{name}.csv", label, dropped)
        rows = rows.query(query) if query else rows
        return rows[: round(0.8 * len(rows))], rows[round(0.8 * len(rows)) :]

    return Entry("Tables in time", draw, (0,), 1, settings)


def subjects(name: str, label: str, column: str, *dropped: str) -> Entry:
    """The new rows are of other subjects."""

    def draw(root: Path, size: int, seed: int) -> Split:
        rows = _read(root, f"raw_tables/{name}.csv", label, dropped)
        names = np.random.default_rng(seed).permutation(rows[column].unique())
        is_old = rows[column].isin(names[: min(2 * len(names) // 3, size)])
        return rows[is_old], rows[~is_old]

    return Entry("Repeated subjects", draw, (60,), 2, {"group_column": column})


def generated(kind: str) -> Entry:
    def draw(root: Path, size: int, seed: int) -> Split:
        rows = series(kind, seed).rename(columns={"sales": "label"})
        return rows[: round(0.8 * len(rows))], rows[round(0.8 * len(rows)) :]

    return Entry(f"Generated series: {kind}", draw, (0,), 10)


def texts(path: str, size: int, *dropped: str) -> Entry:
    def draw(root: Path, size: int, seed: int) -> Split:
        return _per_class(_read(root, f"text/{path}", "label", dropped), size, seed, _NEW_TEXTS)

    return Entry("Texts", draw, (size,))


def photos(listing: Callable[[Path], pd.DataFrame]) -> Entry:
    return Entry(
        "Images",
        lambda root, size, seed: _per_class(listing(root), size, seed, _NEW_IMAGES),
        (12, 30, 50),
    )


def sounds(name: str) -> Entry:
    """The new clips are those of one published fold, whose number starts their names."""

    def draw(root: Path, size: int, seed: int) -> Split:
        clips = _class_folders(name, root)
        is_new = np.array([Path(x).name.startswith(f"{seed + 1}-") for x in clips["path"]])
        return clips[~is_new], clips[is_new]

    return Entry("Sounds", draw, (0,), 5)


def signals(name: str) -> Entry:
    """The split is the archive's own, from the file that `peer_minirocket.py` writes."""

    def draw(root: Path, size: int, seed: int) -> Split:
        with np.load(root / "signals" / f"{name}.npz") as arrays:
            for split in ("train", "test"):
                pairs = zip(arrays[f"x_{split}"], arrays[f"y_{split}"], strict=True)
                for row, (values, label) in enumerate(pairs):
                    (folder := root / name / split / f"class {label}").mkdir(
                        parents=True, exist_ok=True
                    )
                    np.save(folder / f"{row}.npy", values)
        return _class_folders(f"{name}/train", root), _class_folders(f"{name}/test", root)

    return Entry("Signals", draw, (0,))


def inspection(name: str, good: str) -> Entry:
    def draw(root: Path, size: int, seed: int) -> Split:
        train, new = (_class_folders(f"{name}/{x}", root) for x in ("train", "test"))
        return train[train["label"] == good], new

    return Entry("Anomaly detection", draw, (0,), 1, {"target": "anomaly"})


def _class_folders(name: str, root: Path) -> pd.DataFrame:
    paths = sorted((root / name).glob("*/*.*"))
    return pd.DataFrame({"path": map(str, paths), "label": [x.parent.name for x in paths]})


def _leaves(root: Path) -> pd.DataFrame:
    """A leaf's class is its one disease, or else `healthy`."""
    rows = pd.read_csv(root / "coffee_leaves/labels.csv")
    diseases = rows[["miner", "rust", "phoma", "cercospora"]]
    rows["label"] = diseases.idxmax(axis=1).where(diseases.any(axis=1), "healthy")
    rows["path"] = [str(root / "coffee_leaves" / path) for path in rows["path"]]
    rows = rows[diseases.sum(axis=1) <= 1]
    return rows.groupby("label").filter(lambda x: len(x) >= 90)[["path", "label"]]


def _hard_cifar(root: Path) -> pd.DataFrame:
    """Ten classes of CIFAR-100 that are easily confused, written out as files."""
    if not (folder := root / "hard_cifar").exists():
        with np.load(root / "cifar100.npz") as stored:
            images, names = stored["x_train"], stored["class_names"][stored["y_train"]]
        for row in np.flatnonzero(np.isin(names, _HARD_CIFAR)):
            (folder / names[row]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[row]).save(folder / names[row] / f"{row}.png")
    return _class_folders("hard_cifar", root)


_REAL_TABLES = {
    "credit_data": "Status",
    "mlc_churn": "churn",
    "wa_churn": "churn",
    "HMDA": "deny",
    "Chile": "vote",
    "email": "spam",
    "cells": "class",
    "Carseats": "Sales",
    "Wage": "wage",
    "SaratogaHouses": "price",
    "diamonds": "price",
    "ncbirths": "weight",
}
_REGRESSION = [
    "ames",
    "autompg",
    "biomass",
    "breastcancer",
    "chem_proc_yield",
    "concrete",
    "energy",
    "fertility",
    "machine",
    "meats",
    "permeability_qsar",
    "sacramento",
    "skillcraft",
    "solar",
    "wine",
    "yacht",
]
_SIGNALS = (
    "ACSF1 ArrowHead GunPoint ItalyPowerDemand OSULeaf PickupGestureWiimoteZ BasicMotions "
    "JapaneseVowels"
)
_RAW = "raw_tables/{}.csv".format

CATALOGUE: dict[str, Entry] = {
    **{name: real_table(name, label) for name, label in _REAL_TABLES.items()},
    **{f"regression {name}": regression(name) for name in _REGRESSION},
    "economics": in_time("ggplot2.economics", "unemploy"),
    "bikes": in_time("bayesrules.bikes", "rides"),
    "txhousing": in_time("ggplot2.txhousing", "median", "volume", query="city == 'Austin'"),
    "AirPassengers": in_time("datasets.AirPassengers", "value"),
    "airquality": in_time("datasets.airquality", "Ozone"),
    "ChickWeight": subjects("datasets.ChickWeight", "weight", "Chick"),
    "sleepstudy": subjects("lme4.sleepstudy", "Reaction", "Subject"),
    "respiratory": subjects("geepack.respiratory", "outcome", "id"),
    "pbcseq": subjects("survival.pbcseq", "bili", "id", "futime", "status"),
    "wine": table("Ordered classes", _RAW("ordinal.wine"), "rating", "response"),
    "soup": table("Ordered classes", _RAW("ordinal.soup"), "SURENESS", "RESP"),
    "WVS": table("Ordered classes", _RAW("carData.WVS"), "poverty"),
    "diamond cuts": table("Ordered classes", "real_tables/diamonds_test.csv", "cut"),
    "stroke": table("Rare outcomes", _RAW("MLDataR.stroke_classification"), "stroke"),
    "indo_rct": table("Rare outcomes", _RAW("medicaldata.indo_rct"), "outcome", "bleed"),
    "rotterdam": table(
        "Tables", _RAW("survival.rotterdam"), "recur", "rtime", "dtime", "death", "year"
    ),
    **{kind: generated(kind) for kind in KINDS},
    "banking77": texts("banking77_train.csv", 10),
    "clinc": texts("clinc_train.csv", 10),
    "food reviews": texts("food_reviews_train.csv", 50, "product"),
    "rubbish": photos(functools.partial(_class_folders, "trash")),
    "EuroSAT": photos(functools.partial(_class_folders, "eurosat")),
    "hard CIFAR": photos(_hard_cifar),
    "coffee leaves": photos(_leaves),
    "ESC-10": sounds("sounds"),
    **{name: signals(name) for name in _SIGNALS.split()},
    "tiles": inspection("tiles", "Free"),
    "commutators": inspection("kolektor", "good"),
}
