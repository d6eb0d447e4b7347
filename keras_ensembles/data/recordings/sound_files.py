"""Reads a sound as mono samples at one rate, and writes one for a browser to play."""

import base64
import io
from pathlib import Path

import numpy as np
import scipy

from keras_ensembles.data.images.decoded import UnreadableFileError

SAMPLE_RATE = 16_000
_MAX_SECONDS = 3600
_PLAYED_SECONDS = 10
_BLOCK_FRAMES = 2**20
_SILENCE = 1e-4  # This is three steps of a 16-bit file.
_FULL_SCALE, _MAX_CLIPPED_SHARE = 0.98, 0.05


def read_sound(path: Path) -> np.ndarray:
    """Returns the mean of the file's channels, at `SAMPLE_RATE`."""
    import soundfile

    try:
        if not path.stat().st_size:
            raise UnreadableFileError("the file is empty")
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            if sound.frames > _MAX_SECONDS * (rate := sound.samplerate):
                raise UnreadableFileError("it is over the limit of an hour. Cut it into parts")
            blocks = [np.zeros(0, np.float32)]
            while len(block := sound.read(_BLOCK_FRAMES, "float32", always_2d=True)):
                blocks.append(block.mean(axis=1))
    except OSError as error:
        raise UnreadableFileError(str(error.strerror).lower()) from error
    except soundfile.SoundFileError as error:
        raise UnreadableFileError("it is damaged, or no WAV, FLAC, Ogg or MP3 file") from error
    samples = np.concatenate(blocks)
    if rate != SAMPLE_RATE and len(samples):
        samples = scipy.signal.resample_poly(samples, SAMPLE_RATE, rate)
    return checked_samples(samples)


def checked_samples(array: np.ndarray) -> np.ndarray:
    """Returns mono float32 samples from `[time]` or `[time, channel]`, if they hold a sound."""
    if array.ndim not in (1, 2) or array.dtype.kind not in "if" or not np.isfinite(array).all():
        raise UnreadableFileError("a sound is finite samples, as [time] or [time, channel]")
    if not array.size:
        raise UnreadableFileError("it holds no samples")
    samples = array.reshape(len(array), -1).mean(axis=1, dtype=np.float32)
    samples /= 2**15 if array.dtype.kind == "i" else 1
    if np.ptp(samples) < _SILENCE:
        raise UnreadableFileError("it is silent")
    return np.asarray(samples)


def is_clipped(samples: np.ndarray) -> bool:
    return bool(np.mean(np.abs(samples) > _FULL_SCALE) > _MAX_CLIPPED_SHARE)


def audio_url(samples: np.ndarray) -> str:
    """Returns a data URL of the first seconds, as an MP3 file."""
    import soundfile

    start, file = samples[: _PLAYED_SECONDS * SAMPLE_RATE].clip(-1, 1), io.BytesIO()
    soundfile.write(file, start, SAMPLE_RATE, format="MP3")
    return f"data:audio/mpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
