"""Checks what can be checked without a GPU, on simulated devices."""

import pytest

from keras_ensembles.config import machine
from keras_ensembles.execution.local_workers import local_workers


@pytest.fixture
def big_machine(monkeypatch):
    monkeypatch.setattr(machine, "core_count", lambda: 32)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 2**40)


def test_each_gpu_gets_several_repeatable_workers_that_share_its_memory(big_machine, monkeypatch):
    monkeypatch.setattr(machine, "gpu_ids", lambda: ["2", "5"])
    settings = [worker._environment for worker in local_workers(None, members=20)]
    assert [each["CUDA_VISIBLE_DEVICES"] for each in settings] == ["2", "5"] * 4
    wanted = {
        "TF_DETERMINISTIC_OPS": "1",
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",
        "NVIDIA_TF32_OVERRIDE": "0",
    }
    assert all(wanted.items() <= each.items() for each in settings)
