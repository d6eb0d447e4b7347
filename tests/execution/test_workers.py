"""Tests with real worker processes, real signals and a real Ray cluster on 127.0.0.1."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
import samples

import keras_ensembles
from keras_ensembles.config import machine
from keras_ensembles.execution import local_workers

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
SETTINGS = {"model": "vgg-5-2", "members": 3, "epochs": 150, "recipe": "paper"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return samples.write_npz(tmp_path_factory.mktemp("data") / "set.npz")


@pytest.fixture(scope="module")
def expected(data, tmp_path_factory):
    """Returns the members as this process trains them, undisturbed."""
    run_dir = tmp_path_factory.mktemp("expected")
    keras_ensembles.train(data, run_dir, workers=0, **SETTINGS)
    assert len(samples.stored_weights(run_dir)) == 3
    return samples.stored_weights(run_dir)


def workers_of(pid):
    children = psutil.Process(pid).children()
    return [c for c in children if c.status() != "zombie" and "serve()" in " ".join(c.cmdline())]


def test_ctrl_c_and_a_kill_stop_the_workers_and_lose_no_member(data, expected, tmp_path):
    # This script has no main guard. It signals itself as soon as one more member is stored.
    (script := tmp_path / "script.py").write_text(f"""
import os, signal, sys, psutil, keras_ensembles
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
def stop(share, text):
    if text.startswith("1/"):
        print(*(child.pid for child in psutil.Process().children()), flush=True)
        os.kill(os.getpid(), int(sys.argv[1]))
keras_ensembles.train({str(data)!r}, "run", workers=1, progress=stop, **{SETTINGS})
""")
    for stored, stop in enumerate((signal.SIGINT, signal.SIGKILL), start=1):
        command = [sys.executable, script, str(int(stop))]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
        assert done.returncode == -stop, done.stderr
        assert len(samples.stored_weights(tmp_path / "run")) == stored
        children = [int(pid) for pid in done.stdout.split()]
        deadline = time.monotonic() + 60
        while any(map(is_alive, children)) and time.monotonic() < deadline:
            time.sleep(0.1)
        assert children and not any(map(is_alive, children))
    keras_ensembles.train(data, tmp_path / "run", workers=0, **SETTINGS)
    assert samples.stored_weights(tmp_path / "run") == expected


def test_sigterm_ends_the_command_and_its_workers(data, tmp_path):
    flags = f"--dataset={data}", "--model=vgg-5-2", "--epochs=100000", "--workers=1"
    command = [sys.executable, "-m", "keras_ensembles", "train", *flags]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (workers := workers_of(process.pid)):
            time.sleep(0.1)
        process.terminate()
        assert process.wait(60) == 143 and "Stopped" in process.stderr.read()
    assert not any(is_alive(worker.pid) for worker in workers)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_workers_agree_with_one_even_if_they_are_killed(data, expected, tmp_path, caplog):
    killed = []

    def kill_once(share, text):
        if text.startswith("1/") and not killed:
            killed.extend(workers_of(os.getpid()))
            for worker in killed:
                worker.kill()

    keras_ensembles.train(data, tmp_path, workers=2, progress=kill_once, **SETTINGS)
    assert len(killed) == 2 and "Retrying member" in caplog.text
    assert samples.stored_weights(tmp_path) == expected
    assert not workers_of(os.getpid())


@pytest.mark.parametrize(
    ("members", "cores", "count"), [(20, 2, 2), (5, 2, 3), (10, 8, 10), (15, 8, 8), (101, 2, 2)]
)
def test_spare_workers_fill_an_uneven_last_round(members, cores, count):
    assert local_workers.busiest_count(members, cores) == count


def test_a_worker_is_replaced_after_many_networks(data, tmp_path, monkeypatch):
    monkeypatch.setattr(local_workers, "_MAX_NETWORKS_PER_PROCESS", 1)
    note = "import os; open('pids', 'a').write(f'{os.getpid()} '); "
    monkeypatch.setattr(local_workers, "_PROGRAM", note + local_workers._PROGRAM)
    monkeypatch.chdir(tmp_path)
    settings = {
        "model": ["mlp-1-2", "mlp-1-3"],
        "members": 2,
        "epochs": 1,
        "workers": 1,
        "folds": 0,
    }
    keras_ensembles.train(data, tmp_path, **settings)
    pids = (tmp_path / "pids").read_text().split()
    assert len(pids) == 2 and not any(is_alive(int(pid)) for pid in pids)
    assert len(samples.stored_weights(tmp_path)) == 2


def test_a_worker_that_keeps_dying_gives_a_clear_error(data, tmp_path, monkeypatch):
    monkeypatch.setattr(local_workers, "_PROGRAM", "raise SystemExit('out of luck')")
    with pytest.raises(keras_ensembles.TrainingError, match=r"died 3 times.*out of luck"):
        keras_ensembles.train(data, tmp_path, workers=1, **SETTINGS)


def cut_power(cluster, node):
    """Ray alone leaves a removed node's workers running long enough to finish a small member."""
    processes = psutil.Process(node.all_processes["raylet"][0].process.pid).children()
    for process in processes:
        process.suspend()
    cluster.remove_node(node, allow_graceful=False)
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def test_ray_gives_the_local_result_and_survives_the_loss_of_a_node(
    data, expected, tmp_path, caplog
):
    cluster_utils = pytest.importorskip("ray.cluster_utils")
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 2**27}
    claimed = not machine.gpu_ids()  # A GPU that TensorFlow cannot use is not to be requested.
    head = {**node, "include_dashboard": False, "num_gpus": int(claimed)}
    cluster = cluster_utils.Cluster(initialize_head=True, head_node_args=head)
    try:
        doomed = [cluster.add_node(**node)]

        def lose_the_node(share, text):
            if share > 0 and doomed:
                cut_power(cluster, doomed.pop())

        keras_ensembles.train(
            data, tmp_path, ray_address=cluster.address, progress=lose_the_node, **SETTINGS
        )
    finally:
        cluster.shutdown()
    assert "Retrying member" in caplog.text and ("GPUs are not used" in caplog.text) == claimed
    assert samples.stored_weights(tmp_path) == expected
    assert len(json.loads((tmp_path / "metrics.json").read_text())["member_accuracies"]) == 3


@pytest.mark.parametrize(
    ("address", "cause"),
    [("127.0.0.1:no-port", "ray start --head"), ("ray://127.0.0.1:1", "cannot stream")],
)
def test_a_ray_address_that_cannot_work_is_refused(data, tmp_path, address, cause):
    pytest.importorskip("ray")
    with pytest.raises(keras_ensembles.InputError, match=cause):
        keras_ensembles.train(data, tmp_path, ray_address=address, **SETTINGS)
