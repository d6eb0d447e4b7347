"""Commands from start to exit: fixed costs, and how time and memory grow."""

import contextlib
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
    """Prints the seconds, and the peak memory of the command and of its largest worker."""
    started, own, worker = time.perf_counter(), 0, 0
    command = [sys.executable, "-m", "keras_ensembles", *arguments]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                own = max(own, process.memory_info().rss)
                worker = max([worker, *(child.memory_info().rss for child in process.children())])
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{title} failed.")
    seconds = time.perf_counter() - started
    print(f"  {title:<34}{seconds:7.1f} s {own / 1e9:6.2f} GB {worker / 1e9:6.2f} GB", flush=True)


def _images(folder: str, per_class: int) -> str:
    images = np.random.default_rng(0).integers(0, 256, (10 * per_class + 100, 32, 32, 3), np.uint8)
    labels, path = np.arange(len(images)) % 10, f"{folder}/images.npz"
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


def _tables(folder: str) -> None:
    for rows in (600, 6000):
        features = np.random.default_rng(0).normal(size=(rows, 20))
        table = np.column_stack([features, features[:, 0] * features[:, 1] > features[:, 2]])
        header = ",".join([*(f"x{column}" for column in range(20)), "label"])
        np.savetxt(path := f"{folder}/{rows}.csv", table, "%g", ",", header=header, comments="")
        timed(
            f"A table of {rows:,} rows", "train", f"--dataset={path}", f"--run_dir={folder}/{rows}"
        )


def _predictions(run_dir: Path) -> None:
    (inputs := run_dir / "inputs").mkdir()
    random = np.random.default_rng(0)
    for first, count in ((0, 1000), (1000, 10_000)):
        for number in range(first, count):
            Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(
                inputs / f"{number}.bmp"
            )
        timed(f"predict, {count:,} files", "predict", f"--run_dir={run_dir}", f"--inputs={inputs}")


def report() -> None:
    print("\nWhole commands, once each: time, own memory, largest worker's memory")
    with tempfile.TemporaryDirectory() as folder:
        timed("train with no flags", "train", f"--run_dir={folder}/digits")
        _tables(folder)
    for members, per_class in ((20, 10), (50, 25), (5, 250), (5, 25)):
        with trained_run(members, per_class) as run_dir:
            if (members, per_class) == (5, 25):
                _predictions(run_dir)
