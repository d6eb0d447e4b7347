"""The table of encoders, in which a stored run finds its own."""

from keras_ensembles.encoders.backbones.encoder import BackboneEncoder
from keras_ensembles.encoders.encoder import Encoder
from keras_ensembles.encoders.images.pixels import PixelEncoder
from keras_ensembles.encoders.recordings.signals import SignalEncoder
from keras_ensembles.encoders.recordings.sounds import SoundEncoder
from keras_ensembles.encoders.tabular.encoder import TabularEncoder
from keras_ensembles.encoders.text.encoder import TextEncoder

ENCODERS: dict[str, type[Encoder]] = {
    encoder.kind: encoder
    for encoder in (
        PixelEncoder,
        BackboneEncoder,
        TabularEncoder,
        TextEncoder,
        SoundEncoder,
        SignalEncoder,
    )
}
