"""Trains and scores the cells that `xla_export.py` packed. It needs only JAX and NumPy.

    python benchmarks/xla_train.py FOLDER RECORDS.json [STREAMS] [KEY_PATTERN]

One small network cannot fill a GPU, so several cells run at once, each on a client of its own.
"""

import gzip
import json
import os
import re
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", NVIDIA_TF32_OVERRIDE="0")

import jax
import numpy as np
from jax._src import compiler
from jax._src.lib import xla_client
from scipy import stats

SCORED_AT_ONCE = 1000
_TYPES = {"f32": np.float32, "i32": np.int32, "i64": np.int64, "ui32": np.uint32}
_own = threading.local()


def compiled(path: Path) -> tuple[bytes, list[np.ndarray]]:
    """A program, and zeros for its arguments. TensorFlow appends its variables to those."""
    text, device = gzip.decompress(path.read_bytes()).decode(), jax.devices()[0]
    signature = re.findall(r"func\.func @main\((.*)", text)[0].split(" -> ")[0]
    kinds = [kind.split("x") for kind in re.findall(r"%arg\d+: tensor<(\w+)>", signature)]
    text = re.sub(r"(input_output_alias = )\[.*?\](?=, mhlo)", r"\1[]", text, count=1)
    program = device.client.compile_and_load(text, [device], compiler.get_compile_options(1, 1))
    zeros = [np.zeros([*map(int, kind[:-1])], _TYPES[kind[-1]]) for kind in kinds]
    return device.client.serialize_executable(program), zeros


class Program:
    def __init__(self, built: Future) -> None:
        serialised, self.zeros = built.result()
        options = compiler.get_compile_options(1, 1)
        self._loaded = _own.client.deserialize_executable(serialised, [_own.device], options)
        self._unused: list[Any] | None = None

    def __call__(self, *arguments: Any) -> list[Any]:
        if self._unused is None:
            self._unused = [put(zeros) for zeros in self.zeros[len(arguments) :]]
        return self._loaded.execute([*arguments, *self._unused])


def put(array: Any) -> Any:
    return jax.device_put(np.asarray(array), _own.device)


def first_value(start: Any, zeros: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if start == "kernel":  # Keras's `he_normal`.
        normal = stats.norm.ppf(rng.uniform(*stats.norm.cdf([-2, 2]), zeros.shape))
        deviation = np.sqrt(2 / np.prod(zeros.shape[:-1])) / stats.truncnorm.std(-2, 2)
        return (normal * deviation).astype(np.float32)
    if start == "seed_generator_state":
        return np.array([rng.integers(10**9), 0], zeros.dtype)
    return np.full_like(zeros, start)


def measure(folder: Path, cell: dict[str, Any], built: dict[str, Future]) -> dict[str, Any]:
    if not hasattr(_own, "client"):
        options = xla_client.generate_pjrt_gpu_plugin_options()
        _own.client = (
            jax.devices()[0].client
            if os.environ.get("ONE")
            else xla_client.make_c_api_client("cuda", options)
        )
        _own.device, _own.programs = _own.client.devices()[0], {}
    for name in {cell[kind] for kind in ("batches", "step", "scores")} - _own.programs.keys():
        _own.programs[name] = Program(built[name])
    augmented, step, score = (_own.programs[cell[kind]] for kind in ("batches", "step", "scores"))
    train, test = dict(np.load(folder / cell["train"])), dict(np.load(folder / cell["test"]))
    starts = json.loads(gzip.decompress((folder / cell["first"]).read_bytes()))
    mean, seed = put(np.float32(cell["mean"])), put(np.int64(cell["augment_seed"]))
    batches = [
        (
            augmented(put(np.float32(train["x"][rows])), mean, seed, put(at * len(rows)))[0],
            put(train["y"][rows]),
            put(train["weights"][rows]),
        )
        for at, rows in enumerate(train["rows"])
    ]
    total = put(np.float32(np.prod(train["rows"].shape[:2])))
    parts = [put(x) for x in np.split(np.float32(test["x"]), len(test["x"]) // SCORED_AT_ONCE)]
    # The state comes twice among the arguments: as values, then as TensorFlow's own variables.
    fresh = step.zeros[4 : 4 + (len(step.zeros) - 5) // 2]
    scores, seconds, diverged = [], [], []
    for index in range(cell["record"]["members"]):
        started, rng = time.monotonic(), np.random.default_rng([cell["seed"], index])
        weights = [first_value(*pair, rng) for pair in zip(starts, fresh, strict=False)]
        state = [put(array) for array in (*weights, *fresh[len(weights) :])]
        for batch in batches:
            figures, *state = step(*batch, total, *state)[: 1 + len(fresh)]
        finite = np.isfinite(figures).all()
        seconds.append(round(time.monotonic() - started, 1))
        scores.append(np.vstack([score(x, mean, *state[: len(weights)])[0] for x in parts]))
        diverged += [] if finite and np.isfinite(scores[-1]).all() else [index]
    healthy = [index not in diverged for index in range(len(scores))]

    def accuracies(each: np.ndarray) -> list[float]:
        return np.mean(each.argmax(axis=-1) == test["y"], axis=1).tolist()

    growing = [None, *accuracies(np.cumsum(np.array(scores)[healthy], axis=0))]
    return cell["record"] | {
        "device": _own.device.device_kind,
        "accuracies": [growing[count] for count in np.cumsum(healthy)],
        "member_accuracies": accuracies(np.array(scores)[healthy]),
        "diverged_members": diverged,
        "seconds": seconds,
    }


def main(folder: Path, output: Path, streams: int, pattern: str) -> None:
    jax.config.update("jax_enable_x64", True)
    cells = json.loads((folder / "cells.json").read_text())
    cells = [cell for cell in cells if re.search(pattern, cell["key"])]
    names = dict.fromkeys(cell[kind] for cell in cells for kind in ("step", "batches", "scores"))
    records, started, lock = {}, time.monotonic(), threading.Lock()

    def run(cell: dict[str, Any]) -> None:
        record = measure(folder, cell, built)
        with lock:
            records[cell["key"]] = record
            output.write_text(json.dumps(records))
        figures = record["accuracies"][-1], record["seconds"][-1]
        print(f"{time.monotonic() - started:4.0f} s", cell["key"], *figures, flush=True)

    jax.devices()
    with ThreadPoolExecutor(os.cpu_count()) as compilers, ThreadPoolExecutor(streams) as trainers:
        built = {name: compilers.submit(compiled, folder / name) for name in names}
        for cell, done in [(cell, trainers.submit(run, cell)) for cell in cells]:
            if error := done.exception():
                print(cell["key"], "failed:", repr(error)[:500], flush=True)


if __name__ == "__main__":
    _, folder, output, *more = sys.argv
    main(Path(folder), Path(output), int(more[0]) if more else 4, more[1] if more[1:] else "")
