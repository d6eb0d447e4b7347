"""Runs real worker processes on small tasks, which need no TensorFlow."""

import time

import psutil
import pytest

from keras_ensembles.web.labelling import job

PROGRAM = """
import logging, os, subprocess, sys, time
from keras_ensembles.errors import InputError
from keras_ensembles.web.labelling import worker

def finish(send):
    print("A library prints this.", flush=True)
    logging.getLogger("keras_ensembles.data").warning("A row is skipped.")
    return "result"

def refuse(send):
    raise InputError("Too few labels.")

def hang(send):
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    send(fraction=0.5, text=f"{os.getpid()} {child.pid}")
    time.sleep(600)

worker._TASKS.update(finish=finish, refuse=refuse, hang=hang, crash=lambda send: os._exit(1))
worker.main()
"""


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(job, "_PROGRAM", PROGRAM)


def wait(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize(
    ("task", "status", "text"),
    [("finish", "done", ""), ("refuse", "failed", "Too few"), ("crash", "failed", "memory")],
)
def test_a_job_says_how_it_ended(task, status, text):
    started = job.Job({"task": task}, (results := []).append)
    wait(lambda: not started.is_running)
    assert started.state["status"] == status and text in started.state["text"]
    assert results == ["result"] * (status == "done")
    assert started.state["warnings"] == ["A row is skipped."] * (status == "done")


@pytest.mark.parametrize("server_dies", [False, True])
def test_no_process_outlives_a_cancelled_job_or_its_server(server_dies):
    started = job.Job({"task": "hang"}, print)
    wait(lambda: started.state["fraction"] == 0.5)
    processes = [psutil.Process(int(pid)) for pid in started.state["text"].split()]
    if server_dies:
        started._process.stdin.close()
    else:
        started.cancel()
        assert started.state["status"] == "cancelled"

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait(lambda: all(map(has_ended, processes)))
