"""What this machine offers: cores, GPUs, bfloat16 and fast kernels."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import psutil

_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
# TensorFlow would claim all of a GPU's memory, and round float32 products to ten bits.
GPU_ENVIRONMENT = {_GROWTH: "true", "NVIDIA_TF32_OVERRIDE": "0"}
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes() -> int:
    """The machine's memory, or its container's limit."""
    limits = [Path(name).read_text().strip() for name in _MEMORY_LIMITS if os.access(name, os.R_OK)]
    return min([psutil.virtual_memory().total, *(int(x) for x in limits if x.isdecimal())])


def core_count() -> int:
    """The cores this process may use, within its affinity and its container's CPU limit."""
    import joblib  # Slow to import, and `--help` must be quick.

    return int(joblib.cpu_count(only_physical_cores=True))


def gpu_ids() -> list[str]:
    """A `CUDA_VISIBLE_DEVICES` value for each GPU that TensorFlow can use."""
    if shutil.which("nvidia-smi") is None:
        return []
    # Asked in a child, so that this process keeps no claim on a GPU.
    probe = "import tensorflow as tf; print(len(tf.config.list_physical_devices('GPU')))"
    answer = subprocess.run([sys.executable, "-c", probe], capture_output=True, check=False)
    count = int(answer.stdout.split()[-1]) if answer.returncode == 0 else 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]


def resolve_precision(precision: str) -> str:
    """`auto` is bfloat16 on a processor that computes in it. Emulating it is slower."""
    if precision != "auto":
        return precision
    cpuinfo = Path("/proc/cpuinfo")
    features = set(cpuinfo.read_text().split()) if cpuinfo.exists() else set()
    return "bfloat16" if features & {"avx512_bf16", "amx_bf16"} and not gpu_ids() else "float32"


def kernel_environment() -> dict[str, str]:
    """What a process should set before it imports TensorFlow, unless the user has set it.

    TensorFlow leaves oneDNN off on x86 processors before Cascade Lake, where it trains three
    times as fast as the default kernels.
    """
    wanted = dict(GPU_ENVIRONMENT)
    if platform.machine().lower() in ("x86_64", "amd64"):
        wanted["TF_ENABLE_ONEDNN_OPTS"] = "1"
    return {name: os.environ.get(name, value) for name, value in wanted.items()}


def share_gpus() -> None:
    """For a Python caller, before its first operation: leave the GPU's memory to the workers."""
    os.environ.setdefault(_GROWTH, "true")
