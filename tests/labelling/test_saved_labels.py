"""The label file, the actions and the guesses, without a browser."""

import itertools
import os
import time
from types import SimpleNamespace

import httpx
import numpy as np
import pandas as pd
import pydantic
import pytest
import samples
from label_page import CLASSES, Command, saved_labels

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.api.pool import Pool
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.web.labelling.actions import Action, perform
from keras_ensembles.web.labelling.guesses import guess_labels
from keras_ensembles.web.labelling.identities import Identities
from keras_ensembles.web.labelling.online_probe import fit_probe
from keras_ensembles.web.labelling.reader import Reader
from keras_ensembles.web.labelling.store import LabelStore
from keras_ensembles.web.labelling.trainer import Trainer
from keras_ensembles.web.labelling.views import Views
from keras_ensembles.web.labelling.zero_shot import ZeroShotClassifier

TEXTS = ["@ann thanks!", "- a list", "=1+1", "@SUM(A1)", "+cmd|' /c x'!A0", 'a, "b"\nc', "plain"]
_action_ids = map(str, itertools.count())


def text_store(path, classes=("cat", "dog"), texts=TEXTS):
    pool = SimpleNamespace(cells=pd.DataFrame({"text": texts}), schema=Schema())
    return LabelStore(path, Identities(pool, path.parent), classes)


def send(store, kind, **fields):
    action = {"id": next(_action_ids), "file": store.id, "text": "", "type": kind} | fields
    return perform(pydantic.TypeAdapter(Action).validate_python(action), store)


def label(store, labels, before=None, **fields):
    ids = {row: input_id for input_id, row in store.identities.rows.items()}
    changes = [{"id": ids[row], "before": before, "after": x} for row, x in labels.items()]
    send(store, "label", changes=changes, multi_label=store.read().multi_label, **fields)


def undo(store):
    return send(store, "undo", step=store.snapshot()[1][-1].id)


def test_a_text_gains_an_apostrophe_only_if_a_spreadsheet_could_run_it(output):
    label(text_store(output), dict.fromkeys(range(7), ("cat",)))
    escaped = [f"'{text}" for text in TEXTS[2:5]]
    assert pd.read_csv(output)["text"].tolist() == [*TEXTS[:2], *escaped, *TEXTS[5:]]
    store = text_store(output, texts=TEXTS[::-1])
    assert set(store.read().labels) == set(store.identities.ids)


def test_a_file_of_an_earlier_release_opens_whole(output):
    output.write_bytes(b"text,label\r\n'@ann thanks!,owl\r\ngone,a;b\r\n'=1+1,Cat\r\n")
    store = text_store(output)
    assert store.read().classes == {"Cat": "1", "dog": "2", "a;b": "3", "owl": "4"}
    label(store, {0: ["dog"]}, before=["owl"])
    assert saved_labels(output) == {"@ann thanks!": "dog", "gone": "a;b", "'=1+1": "Cat"}


def test_classes_keep_their_keys_and_a_typo_stays_away_after_a_restart(output):
    output.write_text("text,label\ngone,dgo\n")
    store = text_store(output, ["cat", "dgo"])
    for name in ("zebra", "ant"):
        send(store, "add_class", name=name)
    send(store, "rename_class", name="dgo", to="dog")
    send(store, "remove_class", name="cat", count=0)
    store = text_store(output, ["cat", "dgo"])
    assert store.read().classes == {"dog": "2", "zebra": "3", "ant": "4"}
    send(store, "remove_class", name="dog", count=1)
    assert saved_labels(output) == {}
    undo(store := text_store(output, []))
    assert saved_labels(output) == {"gone": "dog"} and store.read().classes["dog"] == "2"


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        ("add_class", {"name": "=1+1"}, "formula"),
        ("add_class", {"name": "N/A"}, "no label"),
        ("add_class", {"name": " CAT "}, "already"),
        ("rename_class", {"name": "cat", "to": "Dog"}, "merge them"),
        ("merge_class", {"name": "cat", "to": "owl"}, "no longer exists"),
        ("remove_class", {"name": "cat", "count": 0}, "now has 1"),
        ("undo", {"step": "another"}, "no longer the last"),
        ("add_class", {"name": "owl", "file": "another"}, "another file"),
    ],
)
def test_a_refused_action_changes_nothing(output, kind, fields, cause):
    label(store := text_store(output), {0: ["cat"]})
    before = store.snapshot()
    with pytest.raises(InputError, match=cause):
        send(store, kind, **fields)
    assert store.snapshot() == before


def test_an_action_is_applied_whole_and_only_once(output):
    label(store := text_store(output), {0: ["cat"]}, id="first")
    with pytest.raises(InputError, match="changed elsewhere"):
        label(store, {1: ["dog"], 0: ["dog"]})
    undo(store)
    label(store, {0: ["cat"]}, id="first")
    assert saved_labels(output) == {}


def test_an_edit_by_hand_survives_undo_and_a_save_at_the_same_moment(output, monkeypatch):
    label(store := text_store(output), {0: ["cat"], 6: ["cat"]})
    output.write_text(output.read_text().replace("plain,cat", "plain,owl"))
    assert "(1 in all)" in undo(store) and saved_labels(output) == {"plain": "owl"}
    monkeypatch.setattr(os, "fsync", lambda _: output.write_text("text,label\nplain,ant\n"))
    with pytest.raises(InputError, match="just changed"):
        label(store, {0: ["dog"]})
    assert saved_labels(output) == {"plain": "ant"} and not store.snapshot()[1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("text;label\nplain;cat\n", "something else"),
        ("text,label\nplain,cat,dog\n", "Line 2"),
        ('text,label\n"plain,cat\n', "quotes"),
        ("text,label\nplain,cat\nplain,dog\n", "Line 3"),
    ],
)
def test_a_malformed_file_is_never_overwritten(output, content, cause):
    store = text_store(output)
    output.write_text(content)
    with pytest.raises(InputError, match=cause):
        send(store, "add_class", name="owl")
    assert output.read_text() == content


def test_several_labels_are_stored_as_lists(output):
    output.write_text("text,label\nplain,cat\n- a list,\n")
    send(store := text_store(output), "multi_label", value=True)
    label(store, {0: ["dog", "cat"]})
    assert saved_labels(output) == {"plain": '["cat"]', TEXTS[0]: '["cat", "dog"]'}
    with pytest.raises(InputError, match="several classes or none"):
        send(store, "multi_label", value=False)
    output.with_name("labels.csv.json").unlink()
    send(store := text_store(output), "merge_class", name="dog", to="cat")
    send(store, "multi_label", value=False)
    assert saved_labels(output) == {"plain": "cat", TEXTS[0]: "cat"}


def test_rows_get_several_labels_that_train_reads(output, tmp_path):
    (table := samples.plants().drop(columns="label")).to_csv(tmp_path / "rows.csv", index=False)
    (pool := Pool(tmp_path / "rows.csv", Settings())).read(list(range(90)))
    store = LabelStore(output, Identities(pool, tmp_path), ["tall", "wide, green"])
    send(store, "multi_label", value=True)
    truths = {row: [(), ("tall", "wide, green"), ("tall",)][row % 3] for row in table.index}
    label(store, {row: truths[row] for row in range(60)} | {2: ()})
    reader = Reader(pool)
    reader.is_done = True
    views, rows = Views(store, reader), store.identities.rows
    assert np.mean([x["guess"] == truths[rows[x["id"]]] for x in views.batch()["items"]]) > 0.7
    assert 2 in [rows[item["id"]] for item in views.review()["doubted"]]
    trained = keras_ensembles.train(output, tmp_path / "run", networks=False, folds=2)
    assert set(trained.class_names) == {"tall", "wide, green"}


def test_with_a_run_its_classes_are_used_and_a_wrong_label_is_doubted(table_run, output, tmp_path):
    table = samples.plants()
    table.drop(columns="label").to_csv(tmp_path / "rows.csv", index=False)
    cells = pd.read_csv(tmp_path / "rows.csv", dtype=str, keep_default_na=False)
    labels = table["label"].mask(table.index == 2, "007")
    cells.assign(label=labels)[:60].to_csv(output, index=False)
    with (
        Command(tmp_path / "rows.csv", output, run_dir=table_run) as command,
        httpx.Client(base_url=command.url, trust_env=False) as client,
    ):
        while (state := client.get("/state").json())["is_reading"]:
            time.sleep(0.05)
        review, batch = client.get("/review").json(), client.post("/batch").json()
    assert [x["name"] for x in state["classes"]] == ["007", "None", "fern"]
    assert (review["doubted"][0]["name"], review["doubted"][0]["guess"]) == ("line 4", ["fern"])
    truths = [[table["label"][int(item["name"][5:]) - 2]] for item in batch["items"]]
    assert np.mean([x["guess"] == y for x, y in zip(batch["items"], truths, strict=True)]) > 0.9


def test_training_spares_a_folder_of_the_users_own(output):
    label(store := text_store(output), {0: ["cat"], 1: ["cat"], 2: ["dog"]})
    trainer = Trainer(store, {})
    with pytest.raises(InputError, match="Only one input is labelled as dog"):
        trainer.train()
    label(store, {3: ["dog"]})
    trainer.run_dir.mkdir()
    (trainer.run_dir / "config.json").write_text("{}")
    with pytest.raises(InputError, match="files of your own"):
        trainer.train()
    trainer.close()


@pytest.mark.parametrize("rows", [120, 1050])
def test_identical_rows_do_not_flatter_the_accuracy_and_every_label_counts(rows):
    random = np.random.default_rng(0)
    points, classes = random.normal(size=(rows // 3, 60)), random.integers(2, size=rows // 3)
    labels = {row: ("ab"[classes[row // 3]],) for row in range(rows)} | {rows - 1: ("last",)}
    probe = fit_probe({x: points[x // 3] for x in labels}, {x: x // 3 for x in labels}, labels)
    predicted = probe.labels(probe.held_out_scores())
    assert probe.classes == ["a", "b", "last"]
    assert np.mean([x == y for x, y in zip(predicted, labels.values(), strict=True)]) < 0.65


@pytest.mark.parametrize("fails", [False, True])
def test_the_names_give_the_first_guesses_or_reading_goes_on(folder, output, fails):
    pool = Pool(folder, Settings(image_size=32))
    store = LabelStore(output, Identities(pool, output.parent), ["card", "rain"])
    zero_shot = ZeroShotClassifier(pool, Settings())
    assert not zero_shot.applies(pool, ["0", "1"])
    if fails:
        zero_shot.predict = lambda *_: 1 / 0
    views = Views(store, reader := Reader(pool, zero_shot))
    assert reader.guesses([0], ["card", "rain"]) == {} and reader.is_guessing
    with reader.running([]):
        while (batch := views.batch())["is_waiting"] or batch["is_guessing"]:
            time.sleep(0.05)
    guesses = {item["guess"] for item in batch["items"]}
    assert guesses == {None} if fails else guesses <= {("card",), ("rain",)}
    assert len(reader.zero_shot_embeddings()) >= 20 or fails
    assert len(pool.embeddings) == 60 and len(reader.failures) == fails and not output.exists()


@pytest.mark.parametrize("accuracy", [0.2, 0.6, 0.9])
def test_guesses_do_not_get_worse_with_more_labels(accuracy):
    random, classes = np.random.default_rng(0), list("abcde")
    truths = np.resize(classes, 1200)
    points = dict(enumerate(3 * np.eye(40)[np.arange(1200) % 5] + random.normal(size=(1200, 40))))
    is_right = random.random(1200) < (accuracy - 0.2) / 0.8
    by_name = dict(enumerate(np.where(is_right, truths, random.choice(classes, 1200))))
    new, scores = range(200, 1200), []
    for count in (0, 3, 5, 20, 200):
        labels = {row: (truths[row],) for row in range(count)}
        probe = fit_probe(points, {row: row for row in points}, labels)
        guesses = guess_labels(new, [probe], by_name, labels, classes)
        scores.append(np.mean([guess == (truths[row],) for row, guess in guesses.items()]))
        assert {name for (name,) in guesses.values()} == set(classes)
    assert np.diff(scores).min() > -0.02 and scores[-1] > 0.88


def test_a_second_probe_counts_for_the_labels_that_it_has_seen():
    random, rows = np.random.default_rng(0), range(400)
    truths = {row: ("ab"[row % 2],) for row in rows}
    noise = dict(enumerate(random.normal(size=(400, 20))))
    useful = {row: noise[row] + 2 * (row % 2) for row in rows}

    def accuracy(*sources):
        probes = [
            fit_probe(points, {x: x for x in rows}, {x: truths[x] for x in labelled})
            for points, labelled in sources
        ]
        guesses = guess_labels(rows[200:], probes, {}, {}, "ab")
        return np.mean([guess == truths[row] for row, guess in guesses.items()])

    assert accuracy((noise, rows[:20])) < 0.65
    assert accuracy((noise, rows[:20]), (useful, rows[:20])) > 0.95
    assert accuracy((useful, rows[:200]), (noise, rows[:4])) > 0.95
    assert accuracy((useful, rows[:20]), (dict(list(noise.items())[:20]), rows[:20])) > 0.95


def test_a_later_batch_waits_for_the_names(folder, output):
    pool = Pool(folder, Settings(image_size=32))
    store = LabelStore(output, Identities(pool, output.parent), ["card", "rain", "room"])
    zero_shot = SimpleNamespace(
        applies=lambda *_: True, predict=lambda rows, _: dict.fromkeys(rows, "room"), embeddings={}
    )
    views = Views(store, reader := Reader(pool, zero_shot))
    with reader.running([]):
        while (batch := views.batch())["is_waiting"] or batch["is_guessing"]:
            time.sleep(0.05)
    rows = [store.identities.rows[item["id"]] for item in batch["items"]]
    label(store, {row: ["card" if row % 2 else "rain"] for row in rows})
    kept = views.batch()["keep"]
    assert len(kept) == 20
    with reader.running([]):
        while (batch := views.batch(kept))["is_waiting"]:
            time.sleep(0.05)
    assert [item["id"] for item in batch["items"] if item["guess"]] == kept


def test_no_guess_is_empty_unless_a_label_is():
    points = dict(enumerate(np.random.default_rng(0).normal(size=(30, 8))))
    labels = {row: ("abcde"[row % 5],) for row in points}
    for given, has_empty in ((labels, False), (labels | {0: ()}, True)):
        probe = fit_probe(points, {row: row for row in points}, given, multi_label=True)
        assert (() in guess_labels(list(points), [probe], {}, given, "abcde").values()) == has_empty


def test_the_order_and_the_letter_case_of_lines_change_no_label(output):
    label(store := text_store(output), {0: ["cat"], 6: ["dog"]})
    version = store.snapshot()[2]
    label(store, {0: None}, before=["cat"])
    assert store.snapshot()[2] != version
    undo(store)
    output.write_text(output.read_text().replace("dog", "Dog"))
    current, _, restored = store.snapshot()
    assert restored == version and list(current.classes) == ["cat", "dog"]
    send(store, "rename_class", name="dog", to="fox")
    assert saved_labels(output) == {TEXTS[0]: "cat", "plain": "fox"}


def test_only_this_machines_own_page_is_served(command, folder, output, cli):
    with httpx.Client(base_url=command.url, trust_env=False) as client:
        for route in ("/train", "/actions", "/try/predict"):
            assert client.post(route, headers={"Origin": "http://other.example"}).status_code == 403
        refusal = client.get("/state", headers={"Host": "other.example"})
        assert refusal.status_code == 403 and "--" not in refusal.text
        for route in ("/picture/0", "/scripts/__init__.py", "/export/onnx", "/report", "/try/"):
            assert client.get(route).status_code == 404
        assert "frame-ancestors 'none'" in client.get("/").headers["content-security-policy"]
        assert [x["name"] for x in client.get("/state").json()["classes"]] == CLASSES
    status, _, errors = cli("label", f"--inputs={folder}", f"--output={output}", "--port=0")
    assert status == 2 and "Another `label`" in errors


def test_without_a_run_the_first_picks_cover_every_class(cli, photos, output):
    assert cli("suggest", f"--inputs={photos}", "--count=9", f"--output={output}")[0] == 0
    picks = pd.read_csv(output)["input"]
    assert picks.nunique() == 9 and len({name.split("/")[-2] for name in picks}) == 3
