"""The table of input kinds."""

from pathlib import Path

import numpy as np

from keras_ensembles.data.inputs.category import CategoryInput
from keras_ensembles.data.inputs.date import DateInput
from keras_ensembles.data.inputs.file import FileInput
from keras_ensembles.data.inputs.image import ImageInput
from keras_ensembles.data.inputs.kind import InputKind
from keras_ensembles.data.inputs.number import NumberInput
from keras_ensembles.data.inputs.signal import SignalInput
from keras_ensembles.data.inputs.sound import SoundInput
from keras_ensembles.data.inputs.text import TextInput
from keras_ensembles.data.schema import Schema

# A column gets the first kind that detects it. Any column can be a category, so that comes last.
INPUT_KINDS: dict[str, InputKind] = {
    kind.name: kind
    for kind in (
        ImageInput(),
        SoundInput(),
        SignalInput(),
        TextInput(),
        NumberInput(),
        DateInput(),
        CategoryInput(),
    )
}


def inputs_by_kind(schema: Schema) -> dict[InputKind, list[str]]:
    """Returns the names of the schema's inputs, for each kind that it has."""
    names = {kind: list(schema.names(kind.name)) for kind in INPUT_KINDS.values()}
    return {kind: own_names for kind, own_names in names.items() if own_names}


def inputs_for_encoder(schema: Schema, encoder: str) -> list[str]:
    """Returns the names of the schema's inputs that one family of encoders takes."""
    return [c.name for c in schema.columns if INPUT_KINDS[c.kind].encoder == encoder]


def file_input(schema: Schema, name: str | None = None) -> FileInput:
    """Returns the kind of the named input, or else of the first whose cells name files."""
    kind = INPUT_KINDS[schema.column(name or schema.files[0]).kind]
    assert isinstance(kind, FileInput)
    return kind


def read_shown(path: Path, schema: Schema) -> tuple[np.ndarray, str]:
    """Returns the picture of a file of the schema's first file input, and its audio, if any."""
    kind = file_input(schema)
    content = kind.content(path, schema.column(schema.files[0]), schema)
    return kind.picture(content), kind.audio(content)
