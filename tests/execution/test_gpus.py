"""What can be checked without a GPU: on made-up devices, and a cluster that claims one."""

import pytest
import samples

import keras_ensembles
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


def test_a_containers_memory_limits_the_workers(tmp_path, monkeypatch):
    (tmp_path / "old").write_text("4000000000\n")
    (tmp_path / "new").write_text("max\n")
    monkeypatch.setattr(machine, "core_count", lambda: 32)
    monkeypatch.setattr(
        machine, "_MEMORY_LIMITS", [str(tmp_path / x) for x in ("old", "new", "no")]
    )
    assert len(local_workers(None, members=20)) == 2 and len(local_workers(5, members=20)) == 5


def test_a_gpu_that_tensorflow_cannot_use_is_not_requested(tmp_path, monkeypatch, caplog):
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    if machine.gpu_ids():
        pytest.skip("TensorFlow has a GPU here")
    node = {
        "num_cpus": 1,
        "num_gpus": 1,
        "node_ip_address": "127.0.0.1",
        "include_dashboard": False,
    }
    cluster = cluster_utils.Cluster(True, head_node_args=node | {"object_store_memory": 2**27})
    small = {"model": "mlp-1-2", "members": 1, "epochs": 1, "folds": 2}
    try:
        with pytest.raises(keras_ensembles.InputError, match="cannot stream"):
            keras_ensembles.train(
                samples.pictures(4), tmp_path, ray_address="ray://127.0.0.1:1", **small
            )
        ensemble = keras_ensembles.train(
            samples.pictures(4), tmp_path, ray_address=cluster.address, **small
        )
    finally:
        cluster.shutdown()
    assert (
        ensemble.metrics["member_kinds"][0]["members"] == 1 and "GPUs are not used" in caplog.text
    )
