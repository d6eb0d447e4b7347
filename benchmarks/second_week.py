"""Measures `update`, its verdict, the alarms of `monitor`, and a switch under load.

    python -m benchmarks.second_week photos FOLDER_OF_CLASS_FOLDERS
    python -m benchmarks.second_week tables FOLDER_OF_TABLES

`photos` times an update with a tenth more photos, switches to it under 16 clients, and monitors
unchanged streams. `tables` checks 40 verdicts against test sets. Its folder has `NAME_train.csv`
and `NAME_test.csv` for each of `_TABLES`.
"""

import collections
import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

import keras_ensembles
from keras_ensembles.config.machine import cache_folder

_COMMAND = sys.executable, "-m", "keras_ensembles"
_FIRST_PHOTOS, _MORE_PHOTOS = 50, 5  # These are for each class.
_CLIENTS = 16
_LOGS, _LOG_LENGTH = 40, 120
_TABLES = {"credit_data": "Status", "mlc_churn": "churn", "Chile": "vote", "cells": "class"}
_FIRST_ROWS = 100
# Each update adds this many rows, and this share of them gets another class's label.
_UPDATES = [(rows, wrong) for rows in (10, 40) for wrong in (0, 0.1, 0.25, 0.5, 1)]


def timed(*arguments: str) -> np.ndarray:
    """Runs a command, and returns its seconds on the clock and on the processor."""
    before = os.times()
    subprocess.run([*_COMMAND, *arguments], check=True, stdout=subprocess.DEVNULL)
    spent = np.subtract(os.times(), before)
    return np.array([spent[4], spent[2] + spent[3]])


def split_photos(source: Path) -> list[Path]:
    """Copies photos to the folders `first` and `more`, and returns the others."""
    random, others = np.random.default_rng(0), []
    for folder in sorted(source.glob("*/")):
        paths = random.permutation(np.array(sorted(folder.iterdir())))
        first, more, rest = np.split(paths, [_FIRST_PHOTOS, _FIRST_PHOTOS + _MORE_PHOTOS])
        for name, part in (("first", first), ("more", more)):
            (copies := Path(name, folder.name)).mkdir(parents=True)
            for path in part:
                shutil.copy(path, copies)
        others += list(rest)
    return others


def time_update() -> None:
    """Starts with no cached features, but with the weights downloaded and compiled."""
    (cache := Path("cache").absolute()).mkdir()
    for folder in cache_folder().glob("*/"):
        (cache / folder.name).symlink_to(folder)
    os.environ["KERAS_ENSEMBLES_CACHE"] = str(cache)
    first = timed("train", "--dataset=first", "--run_dir=old", "--preset=fast")
    second = timed("update", "--run_dir=old", "--dataset=more", "--output=new")
    for clock, a, b in zip(("Clock", "Processor"), first, second, strict=True):
        print(f"{clock}: train {a:.1f} s, update {b:.1f} s, ratio {b / a:.2f}")


def switch(client: httpx.Client, photo: Path) -> None:
    """Moves the server to a missing run and then to the new one, while the clients keep asking."""
    done = threading.Event()

    def keep_asking(_: int) -> list[tuple[int, str | None]]:
        responses = []
        while not done.is_set():
            responses.append(client.post("/predict", content=photo.read_bytes()))
        return [(x.status_code, x.headers.get("model-version")) for x in responses]

    with ThreadPoolExecutor(_CLIENTS) as pool:
        results = pool.map(keep_asking, range(_CLIENTS))
        try:
            for name in ("missing", "new"):
                Path("current").unlink()
                Path("current").symlink_to(name)
                print(f"Reload to {name}: status {client.post('/reload').status_code}")
                time.sleep(3)
        finally:
            done.set()
        counts = collections.Counter(x for own in results for x in own)
    print(f"Responses by status and version: {dict(counts)}")


def count_alarms(lines: list[str]) -> None:
    """Monitors random samples of one log, whose photos are drawn as the training photos were."""
    run, seeds = keras_ensembles.load("old"), []
    for seed in range(_LOGS):
        rows = np.random.default_rng(seed).choice(len(lines), _LOG_LENGTH, replace=False)
        Path("sample.jsonl").write_text("".join(lines[row] for row in rows))
        if run.monitor("sample.jsonl")["drift"]:
            seeds.append(seed)
    print(f"Alarms in {len(seeds)} of {_LOGS} unchanged logs, from {len(lines)} photos: {seeds}")


def photos(source: Path) -> None:
    others = split_photos(source)
    time_update()
    Path("current").symlink_to("old")
    command = [*_COMMAND, "serve", "--run_dir=current", "--port=0", "--log=log.jsonl"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2].rstrip(",")
            with httpx.Client(base_url=url, trust_env=False, timeout=300) as client:
                for part in np.array_split(np.array(others), len(others) // 50 + 1):
                    files = [("files", (path.name, path.read_bytes())) for path in part]
                    client.post("/predict", files=files).raise_for_status()
                lines = Path("log.jsonl").read_text().splitlines(keepends=True)
                switch(client, others[0])
        finally:
            server.terminate()
    count_alarms(lines)


def tables(source: Path) -> None:
    """Prints each verdict beside the true change in accuracy, which only the test set shows."""
    outcomes = []
    for name, label in _TABLES.items():
        pool, test = (pd.read_csv(source / f"{name}_{x}.csv") for x in ("train", "test"))
        first, classes = pool[:_FIRST_ROWS], set(pool[label])
        old = keras_ensembles.train(first, name, label_column=label, networks=False)
        before = np.mean(old.predict(test)["label"] == test[label])
        for seed, (rows, wrong) in enumerate(_UPDATES):
            random = np.random.default_rng(seed)
            more = pool[_FIRST_ROWS:].sample(rows, random_state=seed)
            more[label] = [
                random.choice(sorted(classes - {x})) if random.random() < wrong else x
                for x in more[label]
            ]
            new = old.update([first, more], f"{name}-{seed}")
            change = np.mean(new.predict(test)["label"] == test[label]) - before
            outcomes.append((verdict := new.metrics["update"]["verdict"], change))
            print(json.dumps([name, seed, rows, wrong, verdict, round(change, 3)]))
    mistakes = sum({"better": x < 0, "worse": x > 0, "level": False}[v] for v, x in outcomes)
    print(f"The worse run is named the better in {mistakes} of {len(outcomes)} updates.")


if __name__ == "__main__":
    measure, data = {"photos": photos, "tables": tables}[sys.argv[1]], Path(sys.argv[2]).absolute()
    with tempfile.TemporaryDirectory() as workplace:
        os.chdir(workplace)
        measure(data)
