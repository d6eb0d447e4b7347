"""Times this package beside its peers. Run it on an idle machine, from the checkout:

    python -m benchmarks.run [--only=fit,predict] [--rounds=3] [--peer_python=PYTHON]

Each workload runs in its own process and is warmed up first. The workloads of a comparison then
take turns, so that a machine whose speed drifts is fair to all of them.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from absl import app, flags

from benchmarks import whole_runs
from keras_ensembles.config import machine

_ONLY = flags.DEFINE_list("only", None, "fit, peers, families, predict, whole, tables, pretrained.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "The number of samples of each workload.")
_SECONDS = flags.DEFINE_float("seconds", 10.0, "About how long a sample lasts.")
_FAMILIES = {"resnet-110-16": 1, "vgg-5-32": 5, "densenet-bc-16-12": 6}
_MODELS = flags.DEFINE_list("models", list(_FAMILIES), "The models that `families` trains.")
_PRECISION = flags.DEFINE_string("precision", "auto", "The precision of ours in `families`.")
_PEER_PYTHON = flags.DEFINE_string("peer_python", None, "A Python with torch and torchensemble.")
_OTHER = flags.DEFINE_string("other_checkout", None, "Another version, to train beside this one.")

Sampler = Callable[[], float]
_RESNET: dict[str, Any] = {"model": "resnet-8-16", "members": 20}
# One image costs resnet-8-16 a forward pass, and twice as much again for the backward pass.
_TRAINING_GFLOPS = 3 * 25.0e-3


@contextlib.contextmanager
def workload(
    name: str, process_count: int = 1, checkout: str | None = None, **options: object
) -> Iterator[Sampler]:
    """Yields a function that samples the rate of `process_count` processes working at once."""
    peer = name.startswith("torch")
    python = _PEER_PYTHON.value if peer else sys.executable
    assert python
    module = "benchmarks.torch_ways" if peer else "benchmarks.tensorflow_ways"
    program = [python, "-m", module, name, json.dumps(options)]
    environment = {**os.environ, **machine.kernel_environment(), "TF_CPP_MIN_LOG_LEVEL": "2"}
    with contextlib.ExitStack() as stack:
        pipe = subprocess.PIPE
        processes = [
            stack.enter_context(
                subprocess.Popen(program, 0, None, pipe, pipe, cwd=checkout, env=environment)
            )
            for _ in range(process_count)
        ]

        def sample() -> float:
            for process in processes:
                assert process.stdin
                process.stdin.write(b"%f\n" % _SECONDS.value)
            return sum(float(process.stdout.readline()) for process in processes if process.stdout)

        for process in processes:
            assert process.stdout
            if not process.stdout.readline():  # It writes a line once it has warmed up.
                raise SystemExit(f"The workload {name!r} failed; see above.")
        yield sample


def compare(
    title: str, workloads: Mapping[str, contextlib.AbstractContextManager[Sampler]]
) -> dict[str, float]:
    """Prints each workload's median rate, and how many times as fast the first one is."""
    with contextlib.ExitStack() as stack:
        samplers = {name: stack.enter_context(each) for name, each in workloads.items()}
        rounds = [
            {name: sample() for name, sample in samplers.items()} for _ in range(_ROUNDS.value)
        ]
    print(f"\n{title}")
    medians = {name: statistics.median(rates[name] for rates in rounds) for name in workloads}
    for name in workloads:
        ratio = statistics.median(next(iter(rates.values())) / rates[name] for rates in rounds)
        each = ", ".join(f"{rates[name]:.0f}" for rates in rounds)
        print(f"  {name:<34}{medians[name]:9.0f} /s {ratio:6.2f}×   ({each})", flush=True)
    return medians


def against_fit(with_peers: bool) -> None:
    cores = machine.core_count()
    best = machine.resolve_precision("auto")
    for precision in dict.fromkeys([best, "float32"]):
        workloads = {
            "ours": workload("ours", precision=precision, **_RESNET),
            "ours, one single-threaded worker": workload(
                "ours", precision=precision, workers=1, **_RESNET
            ),
            "keras.Model.fit, oneDNN on": workload("fit", **_RESNET),
        }
        if _OTHER.value:
            workloads["the other checkout"] = workload(
                "ours", 1, _OTHER.value, precision=precision, **_RESNET
            )
        if with_peers and precision == best:
            workloads["torchensemble"] = workload("torchensemble")
            workloads["PyTorch tuned"] = workload(
                "torch_tuned", process_count=cores, precision=precision
            )
        rate = compare(f"Training resnet-8-16 in {precision}, member-images", workloads)["ours"]
        with workload("products", process_count=cores, precision=precision) as sample:
            limit = sample()
        achieved = rate * _TRAINING_GFLOPS
        print(f"  {achieved:.0f} GFLOP/s: {achieved / limit:.0%} of matrix products' {limit:.0f}")
    if best != "bfloat16":
        print("  bfloat16: not run, since this processor lacks it")


def families() -> None:
    for model in _MODELS.value:
        members = _FAMILIES.get(model, 1)
        options = {"model": model, "members": members, "precision": _PRECISION.value}
        workloads = {
            "ours": workload("ours", **options),
            "keras.Model.fit, oneDNN on": workload("fit", model=model, members=members),
        }
        if _OTHER.value:
            workloads["the other checkout"] = workload("ours", 1, _OTHER.value, **options)
        compare(f"Training {members} × {model}, member-images", workloads)


def prediction() -> None:
    with whole_runs.trained_run(members=20) as run_dir:
        for title, names in {
            "Predicting with 20 members, images": ("predict", "keras_predict"),
            "The SavedModel, one image at a time": ("served", "keras_served"),
        }.items():
            ours, plain = (workload(name, run_dir=str(run_dir)) for name in names)
            compare(title, {"ours": ours, "plain Keras, oneDNN on": plain})


def main(arguments: Sequence[str]) -> None:
    chosen = set(
        _ONLY.value or ("fit", "peers", "families", "predict", "whole", "tables", "pretrained")
    )
    print(f"{machine.core_count()} cores. Medians of {_ROUNDS.value} rounds, then every round.")
    if chosen & {"fit", "peers"}:
        against_fit(with_peers="peers" in chosen and bool(_PEER_PYTHON.value))
    if "peers" in chosen and not _PEER_PYTHON.value:
        print("  torchensemble and PyTorch: not run, for want of --peer_python")
    for name, part in (
        ("families", families),
        ("predict", prediction),
        ("whole", whole_runs.report),
        ("tables", whole_runs.tables),
        ("pretrained", whole_runs.pretrained),
    ):
        if name in chosen:
            part()


if __name__ == "__main__":
    app.run(main)
