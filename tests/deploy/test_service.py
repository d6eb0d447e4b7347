"""A real server on 127.0.0.1, and its page in a real browser."""

import contextlib
import io
import socket
import threading

import httpx
import pandas as pd
import pytest
import samples
from PIL import Image

import keras_ensembles

uvicorn = pytest.importorskip("uvicorn")
pytest.importorskip("fastapi")

from keras_ensembles.deploy.serving import routes, uploads  # noqa: E402

ROWS = samples.plants(9, seed=1).drop(columns="label")
HOSTILE = "<img src=x onerror=document.title=1>.png"


@contextlib.contextmanager
def served(run_dir):
    ensemble = keras_ensembles.load(run_dir)
    app = routes.application(ensemble.predict, ensemble._predictor)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client, ensemble
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def images(pretrained_run):
    with served(pretrained_run) as both:
        yield both


@pytest.fixture(scope="module")
def rows(kernel_run):
    with served(kernel_run) as both:
        yield both


def file_of(pixels, format="PNG"):
    Image.fromarray(pixels).save(content := io.BytesIO(), format)
    return content.getvalue()


def same(response, expected):
    assert response.status_code == 200, response.text
    found = pd.DataFrame(response.json()["predictions"])
    pd.testing.assert_frame_equal(
        found.iloc[:, 1:], expected.iloc[:, 1:], check_dtype=False, atol=1e-4
    )


def test_images_get_predicts_answers_under_their_own_names(images):
    (client, ensemble), pictures = images, samples.pictures(1, 500)[0]
    files = [("files", (f"../../{n}.png", file_of(pixels))) for n, pixels in enumerate(pictures)]
    response = client.post("/predict?probabilities=true", files=files)
    same(response, ensemble.predict(pictures, probabilities=True))
    assert response.json()["predictions"][2]["input"] == "../../2.png"
    same(client.post("/predict", content=file_of(pictures[0])), ensemble.predict(pictures[:1]))
    mixed = client.post("/predict", files=[files[0], ("files", ("b", b"no"))]).json()["predictions"]
    assert mixed[0]["label"] and mixed[1]["error"] and mixed[1]["label"] is None


def test_rows_get_predicts_answers_as_json_and_as_csv(rows):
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
        ("images", {"content": file_of(samples.picture(0, 0), "EPS")}, 422, "PostScript"),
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
        ("rows", {"json": [{"width": 1}]}, 422, "lacks columns"),
        ("rows", {"json": [{"width": [1]}]}, 422, "no plain value"),
        ("rows", {"json": {"width": "wide", "soil": 1, "height (cm)": 1}}, 422, "'wide'"),
        ("rows", {"json": [{}] * 10_001}, 413, "10,000 rows"),
        ("rows", {"content": b"a,b\n1,2\n"}, 422, '"upload.csv has no column'),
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


def test_the_page_answers_a_picture_and_names_stay_text(browser, images, tmp_path):
    client, ensemble = images
    paths = [tmp_path / f"{label}{HOSTILE}" for label in range(3)]
    for label, path in enumerate(paths):
        path.write_bytes(file_of(samples.picture(label, label)))
    browser.implicitly_wait(30)
    browser.get(str(client.base_url))
    browser.find_element("id", "files").send_keys("\n".join(map(str, paths)))
    labels = [x.text for x in browser.find_elements("css selector", "article h2")]
    assert labels == ensemble.predict(paths)["label"].tolist() and samples.CLASS_NAMES[0] in labels
    assert (
        HOSTILE in browser.find_element("id", "answers").text and browser.title == "Try the model"
    )
    assert browser.execute_script("return document.querySelectorAll('i, img[onerror]').length") == 0


def test_the_page_answers_a_row_with_a_gap(browser, rows):
    browser.implicitly_wait(30)
    browser.get(str(rows[0].base_url))
    height, _, soil = browser.find_elements("css selector", "form input")
    height.send_keys("1200.5")
    soil.send_keys("sand\n")
    assert browser.find_element("css selector", "article h2").text == samples.CLASS_NAMES[0]
    assert "Confidence" in browser.find_element("id", "answers").text
