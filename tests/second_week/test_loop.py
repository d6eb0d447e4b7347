"""Goes round the loop of `docs/guide/second-week.md`, on real photos and with real weights."""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles.monitoring.log_file import PredictionLog, read_log

KNOWN, NEW = ("glass", "metal"), "cardboard"


@pytest.mark.downloads
def test_a_new_class_is_noticed_labelled_learned_and_served(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(samples.real_data("trash.tar.gz")) as archive:
        photos = {Path(x.name): archive.extractfile(x).read() for x in archive if x.isfile()}
    by_class = {x: sorted(p for p in photos if p.parent.name == x) for x in (*KNOWN, NEW)}
    for path in (path for name in KNOWN for path in by_class[name][:20]):
        (folder := Path("rubbish", path.parent.name)).mkdir(parents=True, exist_ok=True)
        (folder / path.name).write_bytes(photos[path])
    try:
        old = keras_ensembles.train("rubbish", "old", backbone="mobilenetv3-large", patches=False)
    except keras_ensembles.InputError as error:
        if "download" not in str(error).lower():
            raise
        pytest.skip(str(error))
    (link := tmp_path / "current").symlink_to("old")

    with samples.served(link, PredictionLog(tmp_path / "log.jsonl"), True) as (client, _):
        arrivals = [*(x for name in KNOWN for x in by_class[name][20:30]), *by_class[NEW][:25]]
        client.post("/predict", files=[("files", (x.name, photos[x])) for x in arrivals])
        summary = json.loads(cli("monitor", "--run_dir=old", "--log=log.jsonl", "--json")[1])
        assert summary["drift"]
        inside = pd.Series(summary["clusters"][0]["inputs"])
        assert inside.str.startswith(NEW).mean() > 0.8

        # A photo's name gives its class, and the table has the form that `label` writes.
        truth = {x["id"]: re.match("[a-z]+", x["input"])[0] for x in read_log(Path("log.jsonl"))}
        chosen = pd.read_csv(summary["to_label_file"])
        labels = {"path": chosen["images"], "label": chosen["prediction_id"].map(truth)}
        pd.DataFrame(labels).to_csv("labels.csv", index=False)
        command = "update", "--run_dir=old", "--dataset=labels.csv", "--output=new", "--json"
        result = json.loads(cli(*command)[1])
        assert (result["verdict"], result["new_classes"]) == ("better", [NEW])

        link.unlink(), link.symlink_to("new")
        assert client.post("/reload").json()["parent"] == old.version
        unseen = [("files", (x.name, photos[x])) for x in by_class[NEW][30::10]]
        answers = client.post("/predict", files=unseen).json()["predictions"]
        assert sum(x["label"] == NEW for x in answers) > len(answers) / 2
