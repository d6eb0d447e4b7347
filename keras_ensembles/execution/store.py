"""Stores finished members, checkpoints and logits under the key of their job."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from keras_ensembles import files
from keras_ensembles.data.examples import Examples
from keras_ensembles.members.member import MemberJob, MemberState
from keras_ensembles.ownership import is_member_file


class MemberStore:
    """The `members` folder of a run.

    Only the process that holds the run folder's lock writes here. Workers never do.
    """

    def __init__(self, run_dir: Path) -> None:
        self._folder = run_dir / "members"

    def has_member(self, job: MemberJob) -> bool:
        return self._path(job).exists()

    def member(self, job: MemberJob) -> MemberState:
        """Loads a finished member."""
        return self._read(self._path(job), finished=True)

    def checkpoint(self, job: MemberJob) -> MemberState | None:
        """Loads the latest checkpoint of an unfinished member, or returns None."""
        path = self._path(job, ".checkpoint")
        return self._read(path, finished=False) if path.exists() else None

    def save(self, job: MemberJob, state: MemberState) -> None:
        """Saves a checkpoint, or saves a finished member and deletes its checkpoint."""
        checkpoint = self._path(job, ".checkpoint")
        arrays = {f"array_{number}": array for number, array in enumerate(state.arrays)}
        files.write_arrays(
            self._path(job) if state.finished else checkpoint,
            {"history": state.history, "seconds": state.seconds, **arrays},
        )
        if state.finished:
            files.remove(checkpoint, is_member_file)

    def has_logits(self, job: MemberJob, examples: Examples) -> bool:
        return self._logits_path(job, examples).exists()

    def logits(self, job: MemberJob, examples: Examples) -> np.ndarray:
        return files.read_arrays(self._logits_path(job, examples))["logits"]

    def save_logits(self, job: MemberJob, examples: Examples, logits: np.ndarray) -> None:
        files.write_arrays(self._logits_path(job, examples), {"logits": logits})

    def keep_only(self, jobs: Iterable[MemberJob]) -> None:
        """Deletes the files of all other jobs."""
        keys = {job.key for job in jobs}
        files.remove_within(
            self._folder, lambda x: is_member_file(x) and x.name.partition(".")[0] not in keys
        )

    def _path(self, job: MemberJob, kind: str = "") -> Path:
        return self._folder / f"{job.key}{kind}.npz"

    def _logits_path(self, job: MemberJob, examples: Examples) -> Path:
        return self._path(job, f".logits-{examples.fingerprint}")

    @staticmethod
    def _read(path: Path, finished: bool) -> MemberState:
        stored = files.read_arrays(path)
        history = stored.pop("history")
        seconds = float(stored.pop("seconds"))
        arrays = [stored[f"array_{number}"] for number in range(len(stored))]
        return MemberState(arrays, history, seconds, finished)
