"""Runs the default on the catalogue, and writes the scorecard of `docs/results.md`.

    python -m benchmarks.scorecard --data=FOLDER [--only=Images,wine] [--variant=fast]

FOLDER holds the archives that `docs/results.md` lists. Each run is stored as it ends, so the same
command resumes. Without `--data`, the tables and the picture are only written again.
"""

import itertools
import multiprocessing
import shutil
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from absl import app, flags

from benchmarks.scorecard import measure, outputs
from benchmarks.scorecard.catalogue import CATALOGUE
from keras_ensembles import files
from keras_ensembles.config import machine

VARIANTS: dict[str, dict[str, object]] = {"default": {}, "fast": {"preset": "fast"}}

_DATA = flags.DEFINE_string("data", None, "The folder of the archives.")
_ONLY = flags.DEFINE_list("only", [], "Sets or families, by the start of their names.")
_VARIANT = flags.DEFINE_enum("variant", "default", list(VARIANTS), "The settings to train with.")
_AGAIN = flags.DEFINE_bool("again", False, "Measure the chosen runs even if they are stored.")


def unpacked(archives: Path) -> Path:
    """Returns a folder with the content of every archive. Its paths stay the same between runs."""
    (root := machine.cache_folder() / "scorecard").mkdir(parents=True, exist_ok=True)
    for path in archives.glob("*.tar.gz"):
        if not (root / path.name.removesuffix(".tar.gz")).exists():
            shutil.unpack_archive(path, root, filter="data")
    if not (root / "cifar100.npz").exists():
        shutil.copy(archives / "cifar100.npz", root)
    return root


def stored_records() -> dict[str, measure.Record]:
    exists = outputs.RECORDS.exists()
    return files.read_json(outputs.RECORDS, ["records"])["records"] if exists else {}


def run_missing(root: Path) -> None:
    # Each run is forked from a process that has imported the package, so its costs are its own.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.scorecard.measure", "keras_ensembles.api.training"])
    wanted = tuple(_ONLY.value) or ("",)
    for name, entry in CATALOGUE.items():
        for seed, size in itertools.product(range(entry.seeds), entry.sizes):
            key = f"{name}|{size}|{seed}|{_VARIANT.value}"
            is_chosen = name.startswith(wanted) or entry.family.startswith(wanted)
            if is_chosen and (_AGAIN.value or key not in stored_records()):
                with ProcessPoolExecutor(1, context) as process:
                    arguments = root, name, size, seed, VARIANTS[_VARIANT.value]
                    if error := (future := process.submit(measure.measure, *arguments)).exception():
                        print(f"{key} failed: {error}", flush=True)
                        continue
                files.write_json(
                    outputs.RECORDS, {"records": stored_records() | {key: future.result()}}
                )
                print(
                    key, *(f"{future.result()[x]:.4g}" for x in ("estimate", "result")), flush=True
                )


def main(arguments: Sequence[str]) -> None:
    if _DATA.value:
        run_missing(unpacked(Path(_DATA.value)))
    outputs.write(stored_records())


if __name__ == "__main__":
    app.run(main)
