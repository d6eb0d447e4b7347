"""No command removes or replaces a file that the package did not write."""

import itertools
import shutil

import numpy as np
import pytest
import samples

from keras_ensembles import InputError
from keras_ensembles.monitoring.log_file import PredictionLog

FOLDERS = (
    *("", "members", "compiled", "decomposition", "earlier_exports", "earlier_exports/1"),
    *(".next", ".next/members", ".ready", ".checkpoints", ".checkpoints/members", ".partial-x"),
)
# Some of these look like the package's own names.
NAMES = (
    *("notes.txt", "data.csv", "0123456789abcdef0123.npz", "model.onnx", "my.keras", "a.png"),
    *("subnetwork_7.keras", "deep/er/config.json", "0001-a.heat.png"),
)
# A command may refuse to go on where it needs one of these names.
TAKEN_NAMES = (
    *("config.json", "metrics.json", "ensemble.keras", "uncertainty.npz", "report.html"),
    *("held_out.csv", "evaluation.html", "ensemble.onnx", "saved_model/saved_model.pb", ".lock"),
    *("decomposition/decomposition.png", ".next/metrics.json", "importance.csv", "out.csv"),
)


def plant(roots, names):
    planted = {}
    for root, name in itertools.product(roots, names):
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(planted.setdefault(path, f"The user's {name}".encode()))
    return planted


def assert_whole(planted):
    assert planted and {path: path.read_bytes() for path in planted} == planted


def commands(table, folder):
    run, tiny = f"--run_dir={folder}", ["--recipe=paper", "--model=mlp-2-16", "--folds=2"]
    train = ["train", run, f"--dataset={table}", *tiny, "--epochs=150", "--learning_rate=0.02"]
    return [
        [*train, "--members=2"],
        ["export", run, "--format=onnx"],
        ["export", run],
        ["decompose", run, "--subnetworks=2"],
        ["evaluate", run, f"--dataset={table}"],
        ["predict", run, f"--inputs={table}", f"--output={folder / 'out.csv'}"],
        ["explain", run, f"--output={folder}"],
        ["report", run],
        ["monitor", run, f"--log={folder / 'data.csv'}", f"--output={folder / 'notes.txt'}"],
        [*train, "--members=3"],
        [*train, "--members=2", "--seed=1", "--overwrite"],
    ]


def test_every_command_leaves_the_files_in_its_folders(cli, tmp_path):
    planted = plant([tmp_path / x for x in FOLDERS], NAMES)
    table = tmp_path / "members" / "plants.csv"
    samples.plants(30).to_csv(table, index=False)
    planted[table] = table.read_bytes()
    for command in commands(table, tmp_path):
        status, _, errors = cli(*command)
        # `explain` replaces a whole folder, and `monitor` is given a user's files to write to.
        assert status == (2 if command[0] in ("explain", "monitor") else 0), errors
        assert_whole(planted)


@pytest.mark.parametrize("seed", range(3))
def test_a_file_under_one_of_the_packages_names_is_left_too(
    cli, table_run, table_file, tmp_path, seed
):
    shutil.copytree(table_run, tmp_path, dirs_exist_ok=True)
    names = np.random.default_rng(0).permutation(TAKEN_NAMES)[seed::3]
    for name in names:
        (tmp_path / name).unlink(missing_ok=True)
    planted = plant([tmp_path], names)
    for command in commands(table_file, tmp_path):
        assert cli(*command)[0] in (0, 2)
        assert_whole(planted)


def test_update_serve_and_monitor_leave_the_files_in_their_folders(cli, table_run, tmp_path):
    old = {path: path.read_bytes() for path in table_run.rglob("*") if path.is_file()}
    planted = plant([tmp_path / x for x in FOLDERS], (*NAMES, "a.jsonl.1", "log_to_label.csv"))
    samples.plants(9, seed=3).to_csv(tmp_path / "new.csv", index=False)
    update = "update", f"--run_dir={table_run}", f"--dataset={tmp_path / 'new.csv'}"
    assert cli(*update, f"--output={tmp_path}")[0] == 0
    for taken in (tmp_path, table_run, table_run / "members"):
        assert cli(*update, f"--output={taken}")[0] == 2
    assert cli(*update, f"--output={table_run}", "--overwrite")[0] == 2
    for name in ("notes.txt", "config.json", "a.jsonl", "members"):
        with pytest.raises(InputError, match="is no log"):
            PredictionLog(tmp_path / name)
    with samples.served(tmp_path, PredictionLog(tmp_path / "log"), True) as (client, _):
        client.post("/predict", content=(tmp_path / "new.csv").read_bytes())
    status, _, errors = cli("monitor", f"--run_dir={tmp_path}", f"--log={tmp_path / 'log'}")
    assert status == 2 and "log_to_label.csv exists" in errors
    assert_whole(planted | old)


def test_distill_and_study_leave_the_files_in_their_folders(
    cli, pretrained_run, backbones, tmp_path, monkeypatch
):
    planted = plant([tmp_path / "small" / x for x in FOLDERS], NAMES)
    inputs = samples.write_class_folders(tmp_path / "small" / "members" / "new", 10, 900)
    planted |= {path: path.read_bytes() for path in inputs.rglob("*.png")}
    monkeypatch.setattr("keras_ensembles.distillation.distill._IMAGE_SIZE_LIMITS", (32, 32))
    flags = f"--inputs={inputs}", f"--output={tmp_path / 'small'}", f"--student={backbones[0]}"
    status, _, errors = cli("distill", f"--run_dir={pretrained_run}", *flags)
    assert status == 0, errors

    shutil.copytree(samples.ROOT / "tests/fixtures/version_1", tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    planted |= plant([tmp_path / "old" / "study" / x for x in FOLDERS], NAMES)
    assert cli("study", "--flagfile=study.cfg")[0] == 0
    assert_whole(planted)
