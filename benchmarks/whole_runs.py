"""Times commands from start to exit, to show their fixed costs and how time and memory grow."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

_RESNETS = ("--recipe=paper", "--model=resnet-8-16", "--epochs=1")


def timed(title: str, *arguments: str) -> None:
    """Prints the seconds, and the peak memory of the command, its largest worker and all."""
    started = time.perf_counter()
    own = worker = total = 0
    command = [sys.executable, "-m", "keras_ensembles", *arguments]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                own = max(own, process.memory_info().rss)
                children = [child.memory_info().rss for child in process.children()]
                worker = max([worker, *children])
                total = max(total, process.memory_info().rss + sum(children))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{title} failed.")
    seconds = time.perf_counter() - started
    sizes = " ".join(f"{size / 1e9:6.2f} GB" for size in (own, worker, total))
    print(f"  {title:<34}{seconds:7.1f} s {sizes}", flush=True)


def _images(folder: str, per_class: int) -> str:
    images = np.random.default_rng(0).integers(0, 256, (10 * per_class + 100, 32, 32, 3), np.uint8)
    labels = np.arange(len(images)) % 10
    path = f"{folder}/images.npz"
    np.savez(
        path, x_train=images[100:], y_train=labels[100:], x_test=images[:100], y_test=labels[:100]
    )
    return path


def _train(folder: str, members: int, per_class: int) -> None:
    flags = f"--dataset={_images(folder, per_class)}", f"--members={members}", f"--run_dir={folder}"
    timed(f"One epoch, M = {members}, N = {per_class}", "train", *_RESNETS, *flags)


@contextlib.contextmanager
def trained_run(members: int, per_class: int = 10) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        _train(folder, members, per_class)
        yield Path(folder)


def _table(rows: int) -> np.ndarray:
    features = np.random.default_rng(0).normal(size=(rows, 20))
    return np.column_stack([features, features[:, 0] * features[:, 1] > features[:, 2]])


def tables(sizes: tuple[int, ...] = (600, 6000, 60_000, 100_000)) -> None:
    header = ",".join([*(f"x{column}" for column in range(20)), "label"])
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/a.csv"
            np.savetxt(path, _table(rows), "%g", ",", header=header, comments="")
            timed(f"A table of {rows:,} rows", "train", f"--dataset={path}", f"--run_dir={folder}")
    from keras_ensembles import DeepEnsembleClassifier

    for title, networks in (("first", None), ("second", None), ("networks=True", True)):
        table = _table(300)
        started = time.perf_counter()
        DeepEnsembleClassifier(networks=networks).fit(table[:, :-1], table[:, -1])
        print(f"  {f'Estimator, 300 rows, {title}':<34}{time.perf_counter() - started:7.1f} s")


def pretrained() -> None:
    """Times runs that start with an empty feature cache. The weights must be downloaded."""
    random = np.random.default_rng(0)
    for title, count, is_new_folder in (
        ("500 images", 500, True),
        ("The same, 50 of them new", 50, False),
        ("5,000 images", 5000, True),
    ):
        if is_new_folder:
            folder = tempfile.TemporaryDirectory()
            os.environ["KERAS_ENSEMBLES_CACHE"] = folder.name
        for number in range(count):
            class_folder = Path(folder.name, "images", str(number % 10))
            class_folder.mkdir(parents=True, exist_ok=True)
            image = Image.fromarray(random.integers(0, 256, (64, 64, 3), np.uint8))
            image.save(class_folder / f"{number}.png")
        flags = f"--dataset={folder.name}/images", f"--run_dir={folder.name}/run"
        timed(f"pretrained: {title}", "train", *flags, "--recipe=pretrained", "--overwrite")


def _predictions(run_dir: Path) -> None:
    inputs = run_dir / "inputs"
    inputs.mkdir()
    random = np.random.default_rng(0)
    for first, count in ((0, 1000), (1000, 10_000)):
        for number in range(first, count):
            Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(
                inputs / f"{number}.bmp"
            )
        timed(f"predict, {count:,} files", "predict", f"--run_dir={run_dir}", f"--inputs={inputs}")


def report() -> None:
    print("\nWhole commands, once each: time, own memory, largest worker's memory, all together")
    with tempfile.TemporaryDirectory() as folder:
        timed("train with no flags", "train", f"--run_dir={folder}/digits")
    for members, per_class in ((20, 10), (50, 25), (5, 250), (5, 25)):
        with trained_run(members, per_class) as run_dir:
            if (members, per_class) == (5, 25):
                _predictions(run_dir)
