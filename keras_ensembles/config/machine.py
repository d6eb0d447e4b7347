"""Detects what the machine offers: cores, memory, GPUs, bfloat16 and fast kernels."""

import contextlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import platformdirs
import psutil

# By default, TensorFlow claims all of a GPU's memory and rounds float32 products to ten bits.
GPU_ENVIRONMENT = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "NVIDIA_TF32_OVERRIDE": "0"}
_MEMORY_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes() -> int:
    """Returns the machine's memory, or its container's limit if that is lower."""
    limits = [
        Path(name).read_text().strip() for name in _MEMORY_LIMIT_FILES if os.access(name, os.R_OK)
    ]
    return min(
        [psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())]
    )


def core_count() -> int:
    """Returns the physical cores that this process may use, given its affinity and CPU limit."""
    import joblib  # It is slow to import, and `--help` must be quick.

    return int(joblib.cpu_count(only_physical_cores=True))


def gpu_ids() -> list[str]:
    """Returns a `CUDA_VISIBLE_DEVICES` value for each GPU that TensorFlow can use."""
    if shutil.which("nvidia-smi") is None:
        return []
    # A child process counts the GPUs, so that this process does not claim any of them.
    probe = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False)
    count = int(result.stdout.split()[-1]) if result.returncode == 0 else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def resolve_precision(precision: str) -> str:
    """Resolves `auto` to bfloat16 on a CPU that supports it natively, and otherwise to float32.

    Emulated bfloat16 is slower than float32.
    """
    if precision != "auto":
        return precision
    cpuinfo = Path("/proc/cpuinfo")
    features = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    return "bfloat16" if features & {"avx512_bf16", "amx_bf16"} and not gpu_ids() else "float32"


def kernel_environment() -> dict[str, str]:
    """Returns the variables to set before importing TensorFlow. The user's own values win.

    TensorFlow leaves oneDNN off on x86 processors before Cascade Lake, although it trains three
    times as fast there as the default kernels.
    """
    defaults = dict(GPU_ENVIRONMENT)
    if platform.machine().lower() in ("x86_64", "amd64"):
        defaults["TF_ENABLE_ONEDNN_OPTS"] = "1"
    return {name: os.environ.get(name, value) for name, value in defaults.items()}


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Sets environment variables for the duration of the block."""
    given = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(given)


def cache_folder() -> Path:
    """Returns the folder for what can be computed or downloaded again."""
    given = os.environ.get("KERAS_ENSEMBLES_CACHE")
    return Path(given or platformdirs.user_cache_dir("keras_ensembles"))
