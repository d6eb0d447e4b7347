"""Trains each recipe at each time limit, and scores it on other images. Run it on an idle machine.

python -m benchmarks.time_limits FOLDER TEST_FOLDER [--limits=1m,2m,5m]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

_LIMITS = flags.DEFINE_list("limits", ["1m", "2m", "5m"], "Values of --time_limit.")
_RECIPES = flags.DEFINE_list("recipes", ["tuned"], "Values of --recipe.")


def _command(*arguments: str) -> bytes:
    return subprocess.check_output([sys.executable, "-m", "keras_ensembles", *arguments])


def measure(folder: str, test_folder: str, recipe: str, limit: str) -> str:
    with tempfile.TemporaryDirectory() as run_dir:
        run_flag = f"--run_dir={run_dir}"
        started = time.perf_counter()
        _command(
            "train", run_flag, f"--dataset={folder}", f"--recipe={recipe}", f"--time_limit={limit}"
        )
        seconds = time.perf_counter() - started
        estimate = json.loads(Path(run_dir, "metrics.json").read_text())
        test = json.loads(_command("evaluate", run_flag, f"--dataset={test_folder}", "--json"))
    return (
        f"{seconds:.0f} s. On the other images {test['accuracy']:.1%}, "
        f"calibration error {test['calibration_error']:.3f}, coverage {test['set_coverage']:.1%}. "
        f"Cross-validated {estimate['cross_fitted_accuracy']:.1%}, "
        f"the forest {estimate['forest_accuracy']:.1%}."
    )


def main(arguments: Sequence[str]) -> None:
    _, folder, test_folder = arguments
    for limit in _LIMITS.value:
        for recipe in _RECIPES.value:
            print(f"{recipe}, {limit}: {measure(folder, test_folder, recipe, limit)}", flush=True)


if __name__ == "__main__":
    app.run(main)
