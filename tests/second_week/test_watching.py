import errno
import itertools
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import samples

from keras_ensembles.monitoring.log_file import PredictionLog, read_log

ROW = {"Height (cm)": 1234.56, "width": 0.3, "soil": "a secret soil"}


def post(client, table):
    response = client.post("/predict", content=table.to_csv(index=False))
    assert response.status_code == 200
    return response.json()["predictions"]


def metric(client, name):
    parser = pytest.importorskip("prometheus_client.parser")
    families = parser.text_string_to_metric_families(client.get("/metrics").text)
    found = (x for family in families for x in family.samples)
    return {tuple(x.labels.values()): x.value for x in found if x.name == f"keras_ensembles_{name}"}


def test_a_switch_under_16_clients_loses_no_request(table_run, kernel_run, image_run, tmp_path):
    link, switched = tmp_path / "current", threading.Event()
    link.symlink_to(table_run)
    damaged = shutil.copytree(kernel_run, tmp_path / "damaged")
    (damaged / "ensemble.keras").write_bytes(b"cut short")

    with samples.served(link, PredictionLog(tmp_path / "log")) as (client, old):

        def keep_asking(_):
            responses = []
            while not switched.is_set():
                responses.append(client.post("/predict", json={"rows": [ROW]}))
            return [*responses, client.post("/predict", json={"rows": [ROW]})]

        with ThreadPoolExecutor(16) as pool:
            results, statuses = pool.map(keep_asking, range(16)), []
            try:
                for run_dir in (damaged, image_run, kernel_run):
                    assert client.get("/model").json()["version"] == old.version
                    link.unlink(), link.symlink_to(run_dir)
                    statuses.append(client.post("/reload").status_code)
            finally:
                switched.set()
            responses = list(itertools.chain(*results))
        assert statuses == [422, 422, 200] and {x.status_code for x in responses} == {200}
        new = client.get("/model").json()["version"]
        assert metric(client, "requests_total") == {("200",): len(responses)}
        assert set(samples.CLASS_NAMES) & {x for key in metric(client, "labels_total") for x in key}

    answered = {x.json()["predictions"][0]["id"]: x.headers["model-version"] for x in responses}
    assert set(answered.values()) == {old.version, new} and new != old.version
    assert {x["id"]: x["version"] for x in read_log(tmp_path / "log")} == answered


def test_the_log_has_no_raw_input_stays_small_and_survives_a_full_disk(
    table_run, tmp_path, monkeypatch
):
    path, real_open = tmp_path / "log.jsonl", Path.open

    def half_a_line(self, mode="r", *arguments, **keywords):
        if self != path or "a" not in mode:
            return real_open(self, mode, *arguments, **keywords)
        with real_open(self, "ab") as file:
            file.write(b'{"format_version":5,"i')
        raise OSError(errno.ENOSPC, "No space left on device")

    with samples.served(table_run, PredictionLog(path, "20kB")) as (client, ensemble):
        post(client, samples.plants(200))
        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", half_a_line)
            assert len(post(client, samples.plants(3))) == 3
        assert metric(client, "lost_log_records_total") == {(): 3}
        last = post(client, pd.DataFrame([ROW | {"width": "a secret typo"}, ROW]))[-1]
    text = "".join(x.read_text() for x in tmp_path.iterdir())
    assert 10_000 < len(text) <= 20_000 and "secret" not in text and "1234.56" not in text
    assert json.loads(path.read_text().splitlines()[-1])["id"] == last["id"]
    summary = ensemble.monitor(path)
    assert (summary["damaged_lines"], summary["unreadable_inputs"]) == (1, 1)


def test_unchanged_streams_raise_no_alarm_and_a_new_kind_is_handed_over(
    table_run, tmp_path, browser
):
    path, alarms = tmp_path / "log.jsonl", 0
    with samples.served(table_run, PredictionLog(path), True) as (client, ensemble):
        for seed in range(1, 21):
            path.unlink(missing_ok=True)
            post(client, samples.plants(90, seed))
            alarms += ensemble.monitor(path)["drift"]
        new = samples.plants(30, 50).assign(soil="<i>rock", width=np.linspace(4, 5, 30))
        new.loc[0, "soil"] = "clay"
        ids = {row["id"] for row in post(client, new)}
    assert alarms <= 1

    code = (
        "import sys; from keras_ensembles.cli.main import run; run(sys.argv[1:]); "
        "assert not {'tensorflow', 'keras', 'keras_ensembles.fitting'} & set(sys.modules)"
    )
    command = "monitor", f"--run_dir={table_run}", f"--log={path}", "--json", "--count=20"
    done = subprocess.run([sys.executable, "-c", code, *command], capture_output=True, check=True)
    summary = json.loads(done.stdout)
    assert summary["drift"] and [x["drift"] for x in summary["periods"]] == [False, False, True]
    assert np.isin(summary["clusters"][0]["ids"], list(ids)).mean() > 0.7
    chosen = pd.read_csv(summary["to_label_file"])
    assert len(chosen) == 20 and chosen["prediction_id"].isin(ids).sum() >= 12

    browser.get((tmp_path / "log.html").as_uri())
    shown = browser.find_element("tag name", "body").text
    assert "may be a new class" in shown and "soil = <i>rock" in shown
