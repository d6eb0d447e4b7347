"""A real server on 127.0.0.1."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pandas as pd
import pytest
import samples

from keras_ensembles.storage.run import Run

pytest.importorskip("fastapi")

from keras_ensembles.web.serving import request_queue, responses, server, uploads

ROWS = samples.plants(9, seed=1).drop(columns="label")


def same(response, expected):
    assert response.status_code == 200, response.text
    found = pd.DataFrame(response.json()["predictions"])
    pd.testing.assert_frame_equal(
        found.iloc[:, 1:], expected.iloc[:, 1:].reset_index(drop=True), check_dtype=False, atol=1e-4
    )


def test_images_get_the_same_predictions_under_their_own_names(images):
    (client, ensemble), pictures = images, samples.pictures(1, 500)[0]
    files = [
        ("files", (f"../../{n}.png", samples.file_of(pixels))) for n, pixels in enumerate(pictures)
    ]
    response = client.post("/predict?probabilities=true", files=files)
    same(response, ensemble.predict(pictures, probabilities=True))
    assert response.json()["predictions"][2]["input"] == "../../2.png"
    same(
        client.post("/predict", content=samples.file_of(pictures[0])),
        ensemble.predict(pictures[:1]),
    )
    mixed = client.post("/predict", files=[files[0], ("files", ("b", b"no"))]).json()["predictions"]
    assert mixed[0]["label"] and mixed[1]["error"] and mixed[1]["label"] is None


def test_rows_get_the_same_predictions_as_json_and_as_csv(rows):
    client, expected = rows[0], rows[1].predict(ROWS)
    json = {"content-type": "application/json"}
    same(
        client.post(
            "/predict", content=f'{{"rows": {ROWS.to_json(orient="records")}}}', headers=json
        ),
        expected,
    )
    same(client.post("/predict", content=ROWS.to_csv(sep=";", decimal=",")), expected)
    same(client.post("/predict", files={"files": ("a.csv", ROWS.to_csv())}), expected)
    assert "text/csv" in client.get("/openapi.json").text


@pytest.mark.parametrize(
    ("server", "request_", "status", "cause"),
    [
        ("images", {"content": b"no image"}, 422, "cannot be read"),
        ("images", {"content": b""}, 422, "holds no file"),
        ("images", {"content": bytes(uploads.MAX_BYTES + 1)}, 413, "32 MB"),
        ("images", {"json": {"inputs": "photo.png"}}, 422, "Send the files themselves"),
        ("images", {"content": samples.file_of(samples.picture(0, 0), "EPS")}, 422, "PostScript"),
        ("images", {"files": [("files", ("a", b"x"))] * 300}, 422, "Too many files"),
        (
            "images",
            {"content": b"x", "headers": {"content-type": "multipart/form-data"}},
            422,
            "form",
        ),
        (
            "rows",
            {"content": b"{", "headers": {"content-type": "application/json"}},
            422,
            "not JSON",
        ),
        ("rows", {"json": "plants.csv"}, 422, "Send rows as"),
        ("rows", {"json": [{"width": 1}]}, 422, "lacks Height"),
        ("rows", {"json": [{"width": [1]}]}, 422, "no plain value"),
        ("rows", {"json": {"width": "wide", "soil": 1, "height (cm)": 1}}, 422, "'wide'"),
        ("rows", {"json": [{}] * 10_001}, 413, "10,000 rows"),
        ("rows", {"content": b"a,b\n1,2\n"}, 422, '"upload has no column'),
        ("rows", {"json": [{}], "headers": {"host": "other.example"}}, 403, "--allowed_hosts"),
        (
            "rows",
            {"json": [{}], "headers": {"origin": "http://other.example"}},
            403,
            "another site",
        ),
        ("rows", {"json": [{}], "params": {"coverage": 2}}, 422, "coverage"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_gets_its_cause_and_the_server_goes_on(
    request, server, request_, status, cause
):
    client, _ = request.getfixturevalue(server)
    response = client.post("/predict", **request_)
    assert response.status_code == status and cause in response.text
    assert client.get("/health").json() == {"status": "ok"}


def test_a_busy_port_is_named(cli, kernel_run):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        status, _, errors = cli(
            "serve", f"--run_dir={kernel_run}", f"--port={busy.getsockname()[1]}"
        )
    assert status == 2 and "Cannot listen on 127.0.0.1" in errors


def test_the_row_limit_counts_rows(rows, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_ROWS", len(ROWS))
    assert rows[0].post("/predict", content=ROWS.to_csv() + "\n\n").status_code == 200
    assert rows[0].post("/predict", content=pd.concat([ROWS, ROWS[:1]]).to_csv()).status_code == 413


def test_the_form_offers_the_values_of_a_category(rows):
    assert '<option value="clay">' in rows[0].get("/").text


def test_the_work_of_a_client_that_has_gone_is_dropped(kernel_run, monkeypatch):
    calls, going_on, predict = (
        [],
        threading.Event(),
        Run.prediction_tables,
    )

    def slow(*given, **options):
        calls.append(going_on.wait(30))
        return predict(*given, **options)

    monkeypatch.setattr(Run, "prediction_tables", slow)
    with samples.served(kernel_run) as (client, _):
        for _ in range(4):
            with pytest.raises(httpx.ReadTimeout):
                client.post("/predict", content=ROWS.to_csv(), timeout=0.3)
        client.get("/health")
        going_on.set()
        assert client.post("/predict", content=ROWS.to_csv()).status_code == 200
    assert len(calls) <= 2


def test_rows_that_arrive_together_get_one_prediction_and_the_predictions_that_they_get_alone(
    rows, monkeypatch
):
    ensemble, calls = rows[1], []
    schema, predict = ensemble._run.predictor.schema, ensemble._run.predictor.predict

    def counted(encoded, *options):
        calls.append(len(encoded["columns"]))
        return predict(encoded, *options)

    monkeypatch.setattr(ensemble._run.predictor, "predict", counted)
    bodies = [ROWS[at : at + 1].to_json(orient="records").encode() for at in range(4)]
    bodies += [[uploads.Upload("a", ROWS[at : at + 1].to_csv(sep=";").encode())] for at in (4, 5)]
    bodies += [b"{", b'{"width": 1}', bodies[1].replace(b'"width":', b'"width":"two","x":')]
    questions = [responses.PredictRequest(body, {}, None, False) for body in bodies]
    together = responses.respond(ensemble._run.prediction_tables, schema, questions)
    assert calls[0] == 6 and len(calls) <= 2
    monkeypatch.setattr(responses, "_MAX_BATCHED_BYTES", 0)  # Each is then read as any file is.
    for question, reply in zip(questions, together, strict=True):
        (alone,) = responses.respond(ensemble._run.prediction_tables, schema, [question])
        if isinstance(reply, str):
            found, expected = (pd.DataFrame(json.loads(x)["predictions"]) for x in (reply, alone))
            pd.testing.assert_frame_equal(found, expected, atol=1e-5)
        else:
            assert str(reply) == str(alone)


def test_many_clients_get_their_own_predictions_and_a_full_queue_refuses(rows, monkeypatch):
    client, ensemble = rows

    def ask(at):
        return client.post("/predict", content=ROWS[at : at + 1].to_csv())

    with ThreadPoolExecutor(9) as pool:
        for at, response in enumerate(pool.map(ask, range(9))):
            same(response, ensemble.predict(ROWS[at : at + 1]))
    monkeypatch.setattr(request_queue, "MAX_QUEUED_REQUESTS", 0)
    assert ask(0).status_code == 503


def test_only_the_loopback_address_goes_without_a_token(kernel_run):
    token, _ = server.required_token("0.0.0.0")
    assert len(token) > 20 and not server.required_token("::1")[0]
    with samples.served(kernel_run, token=token) as (client, _):
        assert client.get("/health").is_success and client.get("/model").status_code == 401
        assert client.get("/", auth=("me", "other")).status_code == 401
        assert client.get("/", auth=("me", token)).is_success
        assert client.get("/model", headers={"Authorization": f"Bearer {token}"}).is_success
