"""What the server does with slow and vanished clients, and with very small numbers."""

import asyncio
import json
import socket
import threading
import time
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("fastapi")

from keras_ensembles.data.schema import NUMBER, Column, Schema
from keras_ensembles.web.serving import request_queue, responses, uploads


@pytest.mark.parametrize("rows", [1, 2])
def test_numbers_are_not_rounded(rows):
    values = {"prediction": 4.2e-11, "lower": np.float32(1e-20), "upper": np.nan}
    values |= {"input": "0", "error": ""}
    table = pd.DataFrame([values] * rows)
    predictions = SimpleNamespace(tables=lambda *_, **__: [table], single_rows=lambda _: table)
    request = responses.PredictRequest(json.dumps([{"a": 1}] * rows).encode(), {}, None, False)
    (text,) = responses.respond(
        lambda: predictions, Schema(columns=(Column("a", NUMBER),)), [request]
    )
    assert json.loads(text)["predictions"] == [values | {"upper": None}] * rows


@pytest.mark.parametrize("kind", ["text/csv", "multipart/form-data; boundary=b"])
def test_a_stalled_upload_counts_and_times_out(rows, monkeypatch, kind):
    client = rows[0]
    monkeypatch.setattr(request_queue, "_MAX_QUEUED_BYTES", 1000)
    monkeypatch.setattr(uploads, "MAX_PAUSE_SECONDS", 1)
    head = f"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: {kind}\r\n"
    part = "--b\r\nContent-Disposition: form-data; name=files; filename=a\r\n\r\n"
    with socket.create_connection(("127.0.0.1", client.base_url.port), timeout=10) as stalled:
        stalled.sendall(f"{head}Content-Length: 5000\r\n\r\n{part}{'x' * 800}".encode())
        time.sleep(0.2)
        assert client.post("/predict", content=b"x" * 500).status_code == 503
        assert stalled.recv(100).startswith(b"HTTP/1.1 408")
    assert client.post("/predict", content=b"x" * 500).status_code == 422


def test_cancelled_and_disconnected_requests_free_their_places_and_spare_their_batch(monkeypatch):
    monkeypatch.setattr(request_queue, "MAX_QUEUED_REQUESTS", 2)
    monkeypatch.setattr(request_queue, "_DISCONNECT_POLL_SECONDS", 0.01)
    permits, batches = threading.Semaphore(0), []

    def process(work):
        batches.append(work)
        permits.acquire(timeout=5)
        return work

    async def scenario():
        queue = request_queue.RequestQueue(process)

        async def submit(work, is_gone=False):
            task = asyncio.create_task(queue.submit(work, "row", lambda: asyncio.sleep(0, is_gone)))
            await asyncio.sleep(0.1)
            return task

        running = await submit("running")
        (await submit("cancelled")).cancel()
        assert (await submit("gone", is_gone=True)).result() is None
        leader, follower = await submit("leader"), await submit("follower")
        permits.release()
        await running
        await asyncio.sleep(0.1)
        leader.cancel()
        permits.release()
        assert await follower == "follower"

    asyncio.run(scenario())
    assert batches == [["running"], ["leader", "follower"]]
