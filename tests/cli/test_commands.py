import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import samples

from keras_ensembles.cli.main import COMMANDS


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_help_loads_no_tensorflow():
    program = (
        "import sys; from keras_ensembles.cli.main import *\n"
        "for name in COMMANDS: assert run([name, '--help']) == 0\n"
        "assert not {'tensorflow', 'keras', 'pandas'} & sys.modules.keys()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0 and all(f"keras-ensembles {c}:" in done.stdout for c in COMMANDS)


def test_an_error_is_one_line_without_tensorflows_log(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    command = [sys.executable, "-m", "keras_ensembles", "train", "--samples_per_class=500"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and not list(tmp_path.iterdir())
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: Class") and "--samples_per_class" in line


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train --member=3", "Did you mean '--members'"),
        ("train --members=many", "--members"),
        ("train photos", "--name=value"),
        ("train --dataset=missing/", "does not exist"),
        ("train --run_dir=file/run", "Cannot write"),
        ("train --flagfile=missing.cfg", "missing.cfg"),
        ("predict --run_dir=.", "--inputs is needed"),
        ("evaluate --run_dir=.", "holds no run"),
        ("study", "--flagfile"),
        ("flops --model=vgg-6-32", "nearest valid depths"),
    ],
)
def test_invalid_input_is_reported(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    status, _, errors = cli(*arguments.split())
    assert status == 2 and message in errors and len(errors.splitlines()) == 1


def test_train_on_digits_beats_chance_and_prints_a_summary(cli, tmp_path):
    flags = "--model=mlp-1-32 --members=5 --epochs=30 --augmentation=none --loss=cosine --workers=0"
    status, output, _ = cli("train", f"--run_dir={tmp_path}", *flags.split())
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert status == 0 and metrics["accuracy"] > 0.6 and metrics["set_coverage"] > 0.8
    assert f"{metrics['accuracy']:.1%}" in output and "uncalibrated" not in output
    assert "\r" not in output and "\x1b" not in output
    again = json.loads(cli("evaluate", f"--run_dir={tmp_path}", "--json")[1])
    assert again["member_accuracies"] == pytest.approx(metrics["member_accuracies"], abs=0.002)


def test_flops(cli):
    costs = json.loads(cli("flops", "--model=vgg-5-32", "--members=5", "--json")[1])
    assert costs["flops"] == pytest.approx(5 * 30.1e6, rel=0.03)
    assert costs["paper_mflops"] == pytest.approx(5 * 0.79, abs=0.05)
    assert costs["equal_ensemble"]["members"] == 5


def test_predict_keeps_order_and_names_and_a_bad_file_costs_one_row(cli, image_run, tmp_path):
    samples.write_class_folders(tmp_path / "in", 2, first_seed=500, names="abc")
    (tmp_path / "in/b/000.png").write_bytes(b"broken")
    output = tmp_path / "out.csv"
    status, _, errors = cli(
        "predict", f"--run_dir={image_run}", f"--inputs={tmp_path}/in", f"--output={output}"
    )
    rows = rows_of(output.read_text(encoding="utf-8"))
    assert status == 0 and "1 of the inputs cannot be read" in errors
    assert [row["input"] for row in rows] == sorted(map(str, tmp_path.glob("in/*/*")))
    checks, bars, rings = samples.CLASS_NAMES
    assert [row["label"] for row in rows] == [checks] * 2 + [""] + [f"'{bars}"] * 2 + [rings] * 2
    assert rows[2]["error"] and json.loads(rows[3]["prediction_set"])[0] == bars


def test_predict_from_npz_warns_of_an_unreachable_coverage(cli, image_run, tmp_path):
    np.savez(tmp_path / "a.npz", x_test=samples.pictures(1)[0] / 255)
    _, output, errors = cli(
        "predict", f"--run_dir={image_run}", f"--inputs={tmp_path}/a.npz", "--coverage=0.99"
    )
    assert "too few for a coverage of 0.99" in errors
    assert [len(json.loads(row["prediction_set"])) for row in rows_of(output)] == [3, 3, 3]


def test_predict_and_evaluate_take_a_table_in_any_column_order(cli, table_run, tmp_path):
    new = samples.plants(30, seed=1)
    new.iloc[:, ::-1].assign(extra=1).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    output = cli("predict", f"--run_dir={table_run}", f"--inputs={tmp_path}/a.csv")[1]
    correct = np.mean([row["label"] for row in rows_of(output)] == new["label"])
    output = cli("evaluate", f"--run_dir={table_run}", f"--dataset={tmp_path}/a.csv", "--json")[1]
    assert json.loads(output)["accuracy"] == correct > 0.9
    assert "Random forest" in cli("evaluate", f"--run_dir={table_run}")[1]


def test_predict_never_overwrites_its_input(cli, table_run, table_file):
    before = table_file.read_bytes()
    status, _, errors = cli(
        "predict", f"--run_dir={table_run}", f"--inputs={table_file}", f"--output={table_file}"
    )
    assert status == 2 and "another --output" in errors and table_file.read_bytes() == before
