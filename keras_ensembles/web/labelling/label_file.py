"""The CSV file of labels, which `train` reads as it is, and which the user may edit at any time."""

import contextlib
import csv
import io
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from keras_ensembles import files
from keras_ensembles.data.tables.categories import category_text
from keras_ensembles.errors import InputError
from keras_ensembles.spreadsheets import safe_cell
from keras_ensembles.web.labelling.identities import Identities, Key, digest

Label = tuple[str, ...]  # The sorted classes of one input. It is empty if none of them applies.

# These are a formula's equals sign, a function call, a DDE link and a link to another workbook.
_ACTIVE_FORMULA = re.compile(r"^\s*=|\w\s*\(|\|.*!|['\]]\w*![\w$]", re.S)


class ConflictError(InputError):
    """Raised when an action was chosen on a page that no longer shows what is on disk."""


class _Line(NamedTuple):
    number: int
    key: Key
    cells: list[str]
    label: str


class LabelFile:
    """Reads and writes the labels. Lines about other inputs are kept, and so is the order.

    A label is a class name or, in a multi-label file, a JSON list of names.
    """

    def __init__(self, path: Path, identities: Identities) -> None:
        self.path, self._identities = path, identities
        self._content = b""
        self._lines: list[_Line] = []
        self._labels: dict[Key, Label] = {}
        self._multi_label = False

    @property
    def version(self) -> str:
        """A hash of the labels as they were last read, whatever the order of their lines."""
        return digest(sorted(self._labels.items()), self._multi_label)

    def read(self, multi_label: bool, classes: Collection[str]) -> tuple[dict[Key, Label], bool]:
        """Returns the labels that are on disk now, and whether they are multi-label.

        They are if `multi_label` says so, or if the file holds only lists. A name that `train`
        would take for one of `classes`, or for an earlier name, is spelled as that one.
        """
        if (content := self._on_disk()) != self._content:
            self._lines, self._content = self._parse(content), content
        texts = dict.fromkeys(line.label for line in self._lines)
        if given := texts.keys() - {""}:
            multi_label = multi_label or all(_as_list(text) is not None for text in given)
        spellings = {category_text(name): name for name in classes}

        def spelled(name: str) -> str:
            return name if name in classes else spellings.setdefault(category_text(name), name)

        parsed = {
            text: names and tuple(sorted(set(map(spelled, names))))
            for text in texts
            for names in [_parse_label(text, multi_label)]
        }
        labels: dict[Key, Label] = {}
        for line in self._lines:
            label = parsed[line.label]
            if label is not None and labels.setdefault(line.key, label) != label:
                raise InputError(
                    f"Line {line.number} of {self.path} gives another label to an input that an "
                    "earlier line has labelled. Delete one of the two."
                )
        self._labels, self._multi_label = labels, multi_label
        return labels, multi_label

    def write(self, changes: Mapping[Key, Label | None], multi_label: bool) -> None:
        """Changes the file as it was last read. None removes a label.

        Raises:
            ConflictError: If another program has changed the file since then.
        """
        lines: list[_Line] = []
        known = {line.key for line in self._lines}
        added = (_Line(0, key, list(key), "") for key in changes if key not in known)
        for line in (*self._lines, *added):
            if line.key in changes:
                if (label := changes[line.key]) is None:
                    continue
                text = json.dumps(label, ensure_ascii=False) if multi_label else label[0]
                line = line._replace(label=text)
            elif multi_label and not self._multi_label and not line.label:
                continue  # From now on, its empty cell would say that no class applies.
            if line.key in self._identities.cells:
                line = line._replace(cells=list(map(_stored, self._identities.cells[line.key])))
            lines.append(line._replace(number=len(lines) + 2))

        header = [*map(_stored, self._identities.columns), "label"]
        stream = io.StringIO(newline="")
        csv.writer(stream).writerows([header, *([*x.cells, x.label] for x in lines)])
        content = stream.getvalue().encode("utf-8", "surrogateescape")
        if content == self._content:
            return
        # The file is known to hold these labels, since it has just been parsed.
        with (
            files.staged(self.path.resolve(), Path.is_file) as temporary,
            temporary.open("wb") as file,
        ):
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            if self._on_disk() != self._content:
                raise ConflictError(f"Another program has just changed {self.path}. Try again.")
        self._lines, self._content = lines, content

    def _on_disk(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            return b""

    def _parse(self, content: bytes) -> list[_Line]:
        text = content.decode("utf-8-sig", "surrogateescape")
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        reader = csv.reader(io.StringIO(text, newline=""), strict=True)
        try:
            rows = [(reader.line_num, row) for row in reader if any(row)]
        except csv.Error as error:
            raise InputError(
                f"Line {reader.line_num} of {self.path} cannot be read: {error}. Check its quotes."
            ) from None
        header = [*self._identities.columns, "label"]
        if rows and list(map(safe_cell, rows[0][1])) != list(map(safe_cell, header)):
            raise InputError(
                f"{self.path} holds something else than these labels, whose first line is "
                f"{','.join(header)[:200]}. Correct it, or choose another --output."
            )
        for number, row in rows:
            if len(row) != len(header):
                raise InputError(
                    f"Line {number} of {self.path} has {len(row)} cells, and needs {len(header)}. "
                    "Correct it."
                )
        return [
            _Line(number, self._identities.key(cells), cells, label.strip())
            for number, (*cells, label) in rows[1:]
        ]


def _stored(cell: str) -> str:
    """Escapes a text only if a spreadsheet could run it, since `train` reads the apostrophe too."""
    return str(safe_cell(cell)) if _ACTIVE_FORMULA.search(cell) else cell


def _parse_label(text: str, multi_label: bool) -> Label | None:
    """Returns None for a cell that `train` would take for no label, such as `?`."""
    if not category_text(text):
        return () if multi_label and not text else None
    if not multi_label:
        return (text,)
    names = text.split(";") if (listed := _as_list(text)) is None else listed
    return tuple(sorted({name.strip() for name in names} - {""}))


def _as_list(text: str) -> list[str] | None:
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith("[") and all(isinstance(x, str) for x in json.loads(text)):
            return list(json.loads(text))
    return None
