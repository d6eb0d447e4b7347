"""The static page in `examples/browser`, with ONNX Runtime Web in a real browser."""

import functools
import http.server
import threading

import pytest
import samples
from selenium.webdriver.support.wait import WebDriverWait

import keras_ensembles

EXAMPLE = samples.ROOT / "examples" / "browser"


@pytest.mark.skipif(not (EXAMPLE / "node_modules").exists(), reason="needs `npm install` there")
def test_the_page_gives_the_labels_of_predict(pretrained_run, exported, browser, tmp_path):
    pytest.importorskip("tf2onnx")
    for path in EXAMPLE.glob("[!e]*"):  # This leaves out an export of the user's own.
        (tmp_path / path.name).symlink_to(path)
    ensemble = keras_ensembles.load(pretrained_run)
    (tmp_path / "ensemble.onnx").symlink_to(exported(pretrained_run, "onnx"))
    expected = ensemble.predict(samples.write_class_folders(tmp_path / "new", 2, 500, (37, 50)))
    assert expected["label"].nunique() > 1

    def text_of(name):
        return WebDriverWait(browser, 60, 0.05).until(
            lambda _: browser.find_element("id", name).text
        )

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.get(f"http://127.0.0.1:{server.server_port}/")
        WebDriverWait(browser, 60).until(lambda _: text_of("status") == "Ready.")
        for row in expected.itertuples():
            browser.find_element("id", "file").send_keys(row.input)
            assert text_of("label") == row.label
        browser.find_element("id", "file").send_keys(str(EXAMPLE / "package.json"))
        WebDriverWait(browser, 60).until(lambda _: "cannot be read" in text_of("status"))
        browser.find_element("id", "camera").click()  # The browser's camera shows a test pattern.
        assert text_of("label") in ensemble.class_names
        browser.find_element("id", "camera").click()
        server.shutdown()
