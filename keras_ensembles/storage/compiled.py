"""Keeps the compiled copies of a run's functions, which let it predict without TensorFlow.

A copy's name holds a hash of all that it was compiled from, and a checksum of its content. So a
stale or damaged one is never run. A run that lacks a copy compiles it into the user's cache.
"""

import contextlib
import dataclasses
import hashlib
import os
import zlib
from collections.abc import Sequence
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.config import machine
from keras_ensembles.engine.function import Function
from keras_ensembles.errors import InputError
from keras_ensembles.storage.layout import COMPILED, is_compiled_file

# This must rise whenever the code would compile an unchanged run to other inputs or outputs.
_GRAPH_VERSION = 1
_MAX_CACHE_BYTES = 2e9


@dataclasses.dataclass(frozen=True)
class CompiledFile:
    """One function's copy, whose name starts with `stem`."""

    run_dir: Path
    stem: str

    @property
    def paths(self) -> list[Path]:
        folders = self.run_dir / COMPILED, _cache_folder()
        return [path for folder in folders for path in folder.glob(f"{self.stem}-*.onnx")]

    def read(self) -> bytes | None:
        for path in self.paths:
            with contextlib.suppress(OSError):
                if path.name == self._name(content := path.read_bytes()):
                    return content
        return None

    def write(self, content: bytes) -> None:
        with contextlib.suppress(InputError, OSError):  # The next process then compiles again.
            self.write_to(_cache_folder(), content)
            cached = sorted(_cache_folder().glob("*.onnx"), key=os.path.getmtime)
            while sum(map(os.path.getsize, cached)) > _MAX_CACHE_BYTES:
                files.remove(cached.pop(0), is_compiled_file)

    def write_to(self, folder: Path, content: bytes) -> None:
        with files.staged(folder / self._name(content), is_compiled_file) as temporary:
            temporary.write_bytes(content)

    def _name(self, content: bytes) -> str:
        return f"{self.stem}-{zlib.crc32(content):08x}.onnx"


def compiled_files(run_dir: Path, source: str, functions: Sequence[Function]) -> list[CompiledFile]:
    """Returns each function's file. `source` identifies all that they are compiled from."""
    digest = hashlib.sha256(f"{_GRAPH_VERSION} {source}".encode()).hexdigest()[:16]
    return [CompiledFile(run_dir, f"graph_{index}-{digest}") for index in range(len(functions))]


def _cache_folder() -> Path:
    return machine.cache_folder() / COMPILED
