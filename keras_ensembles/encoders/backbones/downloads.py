"""Downloads files from the Hugging Face hub, and explains a failure."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from keras_ensembles.errors import InputError, get_logger

_log = get_logger(__name__)

WEIGHTS_FILE = "model.safetensors"
# These are the sizes of the weights at the pinned revisions.
_MEGABYTES = {
    "timm/mobilenetv3_large_100.ra_in1k": 22,
    "timm/convnext_tiny.fb_in22k": 178,
    "facebook/dinov2-small": 88,
    "sentence-transformers/all-MiniLM-L6-v2": 91,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 471,
}


def download(repository: str, file: str, revision: str | None, advice: str) -> Path:
    """Returns the path of a file in the hub's cache, and downloads it if it is not there.

    Without a `revision`, the hub is asked for its latest one, and the cache serves if it is out of
    reach. On a terminal, the hub's client draws a progress bar. `advice` ends the message of a
    failure that is not a full disk.
    """
    with explained_failure(repository, advice):
        cached = huggingface_hub.try_to_load_from_cache(repository, file, revision=revision)
        if not isinstance(cached, str):
            size = _MEGABYTES.get(repository) if file == WEIGHTS_FILE else None
            shown = f"{file} ({size} MB)" if size else file
            _log.info("Downloading %s of %s from the Hugging Face hub.", shown, repository)
        elif revision:
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, file, revision=revision))


@contextlib.contextmanager
def explained_failure(repository: str, advice: str) -> Iterator[None]:
    """Turns any failure of a download into an InputError that says what to do."""
    try:
        yield
    except Exception as error:  # The hub's client passes on its HTTP and storage libraries' errors.
        cache = constants.HF_HUB_CACHE
        if re.search("No space left|not enough space|quota exceeded", str(error), re.I):
            advice = (
                f"The disk is full at {cache}. Free some space, or set HF_HOME to another disk."
            )
        elif re.search("Permission denied|Read-only file system", str(error), re.I):
            advice = f"{cache} cannot be written. Set HF_HOME to a folder that can."
        cause = f"{type(error).__name__}: {str(error)[:150]}"
        raise InputError(f"Could not download {repository} ({cause}). {advice}") from error


def fetch_command(repository: str, files: Sequence[str], revision: str | None) -> str:
    """Returns the shell command that puts these files into a cache folder named `hub`."""
    pinned = f" --revision {revision}" if revision else ""
    return f"hf download {repository} {' '.join(files)}{pinned} --cache-dir hub"


def offline_advice(commands: Sequence[str]) -> str:
    return (
        "Check the network. To work offline, run this on another machine, after `pip install "
        f"huggingface_hub`, and copy what is in `hub` to {constants.HF_HUB_CACHE}:"
        + "".join(f"\n  {command}" for command in commands)
    )
