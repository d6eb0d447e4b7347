"""A trained run for every kind of input and target. A new kind is a line in `CASES`."""

import itertools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import samples
import soundfile
from PIL import Image

import keras_ensembles

CASES = [
    *itertools.product(["table", "text", "images"], ["class", "number", "tags"]),
    ("mixed", "class"),
    ("tiles", "anomaly"),
    ("sounds", "class"),
    ("sounds", "anomaly"),
    ("signals", "number"),
    ("signals and columns", "tags"),
]
FLAGS = {
    "images": ["--recipe=pretrained", "--image_size=32"],
    "mixed": ["--recipe=pretrained", "--image_size=32", "--number_columns=width"],
    "tiles": ["--image_size=56"],
}


class Case(NamedTuple):
    kind: str
    target: str
    run_dir: Path
    new: Path  # This is a labelled table that the run has not seen.

    @property
    def ensemble(self):
        return keras_ensembles.load(self.run_dir)

    @property
    def frame(self):
        """The new examples without their labels."""
        table = pd.read_csv(self.new).drop(columns="label")
        if "path" in table:
            table["path"] = [str(self.new.parent / name) for name in table["path"]]
        return table


def labelled(folder, kind, target, rows, seed):
    folder.mkdir(exist_ok=True)
    classes, random = np.arange(rows) % 3, np.random.default_rng(seed)
    table = samples.plants(rows, seed).drop(columns=["label", "soil"])
    if kind == "text":
        table = pd.DataFrame({"message": samples.messages(rows, seed)})
    elif kind.startswith(("sounds", "signals")):
        suffix = "wav" if kind == "sounds" else "csv"
        paths = [f"{x}.{suffix}" for x in range(rows)]
        table = table[["width"] * ("columns" in kind)].assign(path=paths)
        for row, label in enumerate(classes * (target != "anomaly")):
            if kind == "sounds":
                sound = samples.tone(label, seed + row, 0.5 + row % 4 / 4)
                soundfile.write(folder / paths[row], sound, 16_000)
            else:
                trace = samples.trace(label, seed + row, 30 + row % 7)
                pd.DataFrame(trace, columns=["x", "z"]).to_csv(folder / paths[row], index=False)
    elif kind != "table":
        table = table[["width"] * (kind == "mixed")].assign(path=[f"{x}.png" for x in range(rows)])
        images = samples.pictures(rows // 3, seed)[0]
        if kind == "tiles":
            images = [samples.tile(seed + row, size=56)[0] for row in range(rows)]
        for name, pixels in zip(table["path"], images, strict=True):
            Image.fromarray(pixels).save(folder / name)
    table["label"] = {
        "class": np.array(["low", "middle", "high"])[classes],
        "number": np.round(100 * np.exp(classes + random.normal(0, 0.1, rows)), 2),
        "tags": np.array(["", "some; odd", "some"])[classes],
        "anomaly": "good",
    }[target]
    table.to_csv(folder / "all.csv", index=False)
    return folder / "all.csv"


@pytest.fixture(params=CASES, ids=" ".join)
def case(request, shared_folder, cli, no_augmented_duplicates):
    kind, target = request.param

    def train(folder):
        old = labelled(folder / "old", kind, target, 60, 0)
        labelled(folder / "new", kind, target, 24, 500)
        flags = [*FLAGS.get(kind, ()), *[f"--target={target}"] * (target in ("tags", "anomaly"))]
        status, _, errors = cli("train", f"--dataset={old}", f"--run_dir={folder / 'run'}", *flags)
        assert status == 0, errors

    folder = shared_folder(f"{kind}-{target}", train)
    return Case(kind, target, folder / "run", folder / "new" / "all.csv")
