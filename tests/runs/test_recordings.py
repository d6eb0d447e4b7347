"""What is particular to runs on sounds and signals. The invariants cover the rest."""

import shutil

import numpy as np
import pandas as pd
import pytest
import samples
import soundfile
from label_page import Command

import keras_ensembles
from keras_ensembles import DeepEnsembleClassifier, InputError

SOUNDS = pytest.mark.parametrize("case", [("sounds", "class")], indirect=True)


@SOUNDS
def test_a_bad_sound_costs_its_row_alone(case, tmp_path):
    hum = samples.tone(1, 7)
    for name, sound in {"a": hum, "b": 0 * hum, "c": (9 * hum).clip(-1, 1), "d": hum[:0]}.items():
        soundfile.write(tmp_path / f"{name}.wav", sound, 16_000)
    (tmp_path / "e.mp3").write_bytes(b"")
    (tmp_path / "f.flac").write_text("no sound")
    found = case.ensemble.predict(tmp_path)
    assert found["label"][0] == "middle" and "clipped" in found["note"][2] and not found["note"][0]
    causes = "", "silent", "", "no samples", "empty", "damaged"
    assert all(x in y and bool(x) == bool(y) for x, y in zip(causes, found["error"], strict=True))


def test_a_short_event_in_a_long_recording_counts(tmp_path):
    def recording(has_event, seed):
        random = np.random.default_rng(seed)
        sound = random.normal(0, random.uniform(0.01, 0.05), 12 * 16_000)
        sound[(start := random.integers(11 * 16_000)) :][:1600] += has_event * samples.tone(
            2, seed, 0.1
        )
        return sound, start / len(sound)

    for seed in range(24):
        (folder := tmp_path / "sounds" / ("quiet", "beep")[seed % 2]).mkdir(
            parents=True, exist_ok=True
        )
        soundfile.write(folder / f"{seed}.flac", recording(seed % 2, seed)[0], 16_000)
    (tmp_path / "sounds/beep/broken.wav").write_bytes(b"RIFF")
    with pytest.raises(InputError, match=r"broken\.wav"):
        keras_ensembles.train(tmp_path / "sounds", tmp_path / "run")
    ensemble = keras_ensembles.train(tmp_path / "sounds", tmp_path / "run", skip_unreadable=True)
    sounds, places = zip(*(recording(seed % 2, seed) for seed in range(101, 109)), strict=True)
    assert ensemble.predict(list(sounds))["label"].tolist() == ["beep", "quiet"] * 4
    (heat,) = ensemble.heat_maps([sounds[0]])
    assert abs(heat.mean(axis=0).argmax() / heat.shape[1] - places[0]) < 0.13


@pytest.mark.parametrize("case", [("sounds", "anomaly")], indirect=True)
def test_a_healthy_machine_alone_shows_a_new_noise(case):
    healthy = [samples.tone(0, seed, 1) for seed in range(900, 910)]
    rattling = [x + 0.2 * samples.tone(3, 1, 1) for x in healthy]
    assert case.ensemble.predict(rattling)["anomalous"].all()
    assert case.ensemble.predict(healthy)["anomalous"].mean() <= 0.2


def test_the_estimator_takes_an_array_of_signals():
    traces, labels = np.stack([samples.trace(x % 3, x) for x in range(60)]), np.arange(60) % 3
    estimator = DeepEnsembleClassifier(input_kind="signal").fit(traces[:30], labels[:30])
    assert estimator.score(traces[30:], labels[30:]) > 0.9


@SOUNDS
def test_the_pages_draw_and_play_a_sound(case, browser, tmp_path):
    def duration():
        script = """const [done] = arguments, audio = document.querySelector("audio");
            audio.onloadedmetadata = audio.onerror = () => done(audio.duration);
            audio.preload = "auto";
            audio.load();"""
        return browser.execute_async_script(script)

    browser.implicitly_wait(30)
    browser.get((case.run_dir / "report.html").as_uri())
    assert len(browser.find_elements("css selector", "#heat img")) == 6 and duration() > 0.4
    with samples.served(case.run_dir) as (client, _):
        browser.get(str(client.base_url))
        browser.find_element("id", "files").send_keys(case.frame["path"][0])
        assert browser.find_element("css selector", "article h2").text == "low"
        assert len(browser.find_elements("css selector", "article img")) == 2 and duration() > 0.4

    httpx = pytest.importorskip("httpx")
    pool = shutil.copytree(case.new.parent, tmp_path / "pool", ignore=lambda *_: ["all.csv"])
    with Command(pool, tmp_path / "labels.csv", ["a", "b"]) as page:
        browser.get(page.url)
        address = browser.find_element("css selector", ".tile img").get_property("src")
        for path, kind in (("picture", "image/jpeg"), ("audio", "audio/mpeg")):
            response = httpx.get(address.replace("picture", path), trust_env=False)
            assert response.headers["content-type"] == kind and len(response.content) > 1000


@pytest.mark.parametrize("case", [("signals", "number")], indirect=True)
def test_a_csv_file_is_one_signal_or_a_list_of_them(case):
    ensemble = case.ensemble
    (alone,) = ensemble.predict(case.frame["path"][2])["prediction"]
    assert alone == pytest.approx(ensemble.predict(case.new)["prediction"][2], rel=1e-4)
    padded = np.vstack([pd.read_csv(case.frame["path"][2]), np.full((9, 2), np.nan)])
    assert alone == pytest.approx(ensemble.predict(padded[None])["prediction"][0], rel=1e-4)
