import errno
from pathlib import Path

import pytest

from keras_ensembles import files
from keras_ensembles.ownership import never


def test_the_next_command_clears_what_a_killed_one_left_and_spares_a_living_one(tmp_path):
    for folder in (tmp_path, tmp_path / "members"):
        (folder / ".partial-abcd1234").mkdir(parents=True)
        (folder / ".partial-abcd1234" / ".in-use").touch()
    with files.staged(tmp_path / "living", never) as temporary:
        temporary.write_text("half")
        with files.locked(tmp_path):
            assert list(tmp_path.rglob(".partial-*")) == [temporary.parent]
    assert (tmp_path / "living").read_text() == "half"


@pytest.mark.parametrize("step", [1, 2])
def test_an_interruption_never_costs_the_earlier_folder(tmp_path, monkeypatch, step):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "old").touch()
    rename, calls = Path.rename, []

    def interrupted(path, target):
        rename(path, target)
        calls.append(path)
        if len(calls) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with (
        pytest.raises(KeyboardInterrupt),
        files.staged(tmp_path / "model", Path.is_dir) as temporary,
    ):
        temporary.mkdir()
        (temporary / "new").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "old" if step == 1 else "new"]


def test_a_full_disk_is_named_whichever_library_meets_it(tmp_path):
    with (
        pytest.raises(OSError, match="The disk is full") as caught,
        files.staged(tmp_path / "a", never),
    ):
        raise RuntimeError("Can't write data (errno = 28, 'No space left on device')")
    assert caught.value.errno == errno.ENOSPC and not list(tmp_path.iterdir())
