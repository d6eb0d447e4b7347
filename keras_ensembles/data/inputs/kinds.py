"""The table of input kinds."""

from keras_ensembles.data.inputs.category import CategoryInput
from keras_ensembles.data.inputs.date import DateInput
from keras_ensembles.data.inputs.image import ImageInput
from keras_ensembles.data.inputs.kind import InputKind
from keras_ensembles.data.inputs.number import NumberInput
from keras_ensembles.data.inputs.text import TextInput
from keras_ensembles.data.schema import Schema

# A column gets the first kind that detects it. Any column can be a category, so that comes last.
INPUT_KINDS: dict[str, InputKind] = {
    kind.name: kind
    for kind in (
        ImageInput(),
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
