"""The table of encoders, by which a stored run finds its own."""

from keras_ensembles.encoders.backbones.encoder import Backbones
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.encoders.text.encoder import Texts

ENCODERS: dict[str, type[Encoder]] = {
    kind.kind: kind for kind in (Pixels, Columns, Backbones, Texts)
}
