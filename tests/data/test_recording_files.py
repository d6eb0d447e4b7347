"""Recordings as users save them."""

import numpy as np
import pandas as pd
import pytest
import samples
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from keras_ensembles import InputError
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.images.decoded import UnreadableFileError
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.recordings.pieces import piece_groups
from keras_ensembles.data.recordings.signal_files import as_fitted, fitted_column, read_signal
from keras_ensembles.data.recordings.sound_files import read_sound
from keras_ensembles.data.schema import Column, Schema

TRACE = samples.trace(0, 0)
TABLE = pd.DataFrame(TRACE, columns=["x", "z"])
TIMED = TABLE.assign(time=np.arange(40) / 50)
STAMPS = pd.date_range("2024-03-01", periods=40, freq="20ms")


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [
        ("wav", 8000, 1),
        ("WAV", 44_100, 2),
        ("flac", 22_050, 6),
        ("ogg", 48_000, 2),
        ("mp3", 32_000, 1),
    ],
)
def test_a_sound_is_the_same_at_any_rate_and_in_any_format(suffix, rate, channels, tmp_path):
    sound = np.column_stack([0.3 * np.sin(2 * np.pi * 440 * np.arange(rate) / rate)] * channels)
    soundfile.write(path := tmp_path / f"a.{suffix}", sound, rate)
    found = read_sound(path)
    assert len(found) == 16_000 and np.abs(np.fft.rfft(found)).argmax() == 440
    assert found.std() == pytest.approx(0.3 / 2**0.5, rel=0.1)


@pytest.mark.parametrize(
    "text",
    [
        TABLE.to_csv(index=False),
        TABLE.to_csv(),
        TABLE.to_csv(index=False, header=False),
        TABLE.to_csv(index=False, header=False, sep=" "),
        pd.DataFrame(TRACE).to_csv(),
        pd.DataFrame(TRACE).to_csv(index=False),
        TIMED.to_csv(index=False, sep=";", decimal=","),
        TIMED[["time", "z", "x"]].rename(columns=str.upper).to_csv(index=False, sep="\t"),
        TABLE.assign(Timestamp=STAMPS, activity="walking").to_csv(index=False),
        TABLE.set_axis(STAMPS).to_csv(),
        "Logger 7\nRate,50\n\n" + TIMED.to_csv(index=False).replace("\n", "\ng,g,s\n", 1) + "\n\n",
    ],
    ids=range(11),
)
def test_a_signal_is_the_same_however_it_was_saved(text, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    column = Column("signals", "signal", values=["x", "z"], time_step=0.02)
    np.testing.assert_allclose(as_fitted(read_signal(path, Schema()), column), TRACE, 1e-6)


def test_one_column_with_decimal_commas_is_one_channel(tmp_path):
    TABLE[["x"]].to_csv(path := tmp_path / "a.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(read_signal(path, Schema()).values, TRACE[:, :1], 1e-6)


def test_a_label_is_no_channel_and_another_rate_is_resampled(tmp_path):
    TIMED.assign(label=3).to_csv(path := tmp_path / "a.csv", index=False)
    column = fitted_column(Column("signals", "signal"), [read_signal(path, Schema())])
    assert column.values == ["x", "z"] and column.time_step == pytest.approx(0.02)
    TIMED[::2].to_csv(path, index=False)
    found = as_fitted(read_signal(path, Schema()), column)
    np.testing.assert_allclose(found[::2], TRACE[::2], 1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no values"),
        ("x,z\n", "holds no values"),
        ("x,z\n1,2\n", "one row"),
        ("x,z\n3,2\n1,oops\n5,1\n", "line 3 has 'oops'"),
        ("x,y\n3,2\n1,4\n5,1\n", "lacks the channels z"),
        ("3,2,1\n1,4,1\n5,1,0\n", "has 3 channels"),
        ("time,x,z\n0,3,2\n20,1,4\n40,5,1\n", "same unit"),
    ],
)
def test_a_bad_signal_names_its_cause(text, message, tmp_path):
    (path := tmp_path / "a.csv").write_text(text)
    column = Column("signals", "signal", values=["x", "z"], time_step=0.02)
    with pytest.raises(UnreadableFileError, match=message):
        as_fitted(read_signal(path, Schema()), column)


def test_an_array_that_could_be_either_is_not_guessed(tmp_path):
    traces, labels = np.stack([samples.trace(x % 2, x) for x in range(6)]), np.arange(6) % 2
    np.savez(path := tmp_path / "traces.npz", x_train=traces, y_train=labels)
    for source in ((traces, labels), path):
        with pytest.raises(InputError, match="could be grey images, or signals"):
            open_dataset(source, Settings())
        rows = open_dataset(source, Settings(input_kind="signal")).train.read_all()
        np.testing.assert_allclose(np.stack(rows["signals"]), traces, 1e-6)
        assert open_dataset(source, Settings(input_kind="image")).schema.names("image")
    assert open_dataset((traces[:, :, 0], labels), Settings(input_kind="signal")).schema.files


def test_a_column_that_notes_a_rows_file_is_no_input():
    table = samples.plants().assign(source=["a.csv", "b.csv", "c.csv"] * 30)
    assert not open_dataset(table, Settings()).schema.files


@pytest.mark.parametrize(
    ("names", "count"),
    [
        ([f"dog_{x}.wav" for x in range(10)], 10),
        ([f"{x}.wav" for x in range(10)], 10),
        ([f"walk{x // 5}_part{x % 5}.csv" for x in range(10)], 2),
        ([f"1-{4000 + x // 2}-{'AB'[x % 2]}.ogg" for x in range(10)], 5),
    ],
)
def test_names_show_the_pieces_of_a_recording(names, count):
    sounds = [samples.tone(0, seed, 0.05) for seed in range(10)]
    assert len(set(piece_groups(sounds, names, np.zeros(10, int)))) == count


@given(st.integers(0, 1000), st.integers(50, 400))
def test_overlapping_windows_share_a_group_under_any_name(seed, step):
    long = np.random.default_rng(seed).normal(size=(2, 3000))
    windows = [x[start : start + 800] for x in long for start in (0, step, 2 * step)]
    groups = piece_groups(windows, list("abcdef"), np.zeros(6, int))
    assert groups.tolist() == [0, 0, 0, 3, 3, 3]
