"""How often foreign images and shifted batches are reported, and how often usual ones are.

    python -m benchmarks.unfamiliar pretrained|tuned SET SET ...

Each SET is a folder with a folder for each class. A run is trained on 240 of its images. With
`pretrained`, a second one is trained on the first two sets mixed: one in grey and one in colour,
with 2% of strays. Batches of 100 are drawn 20 times from up to 500 of a set's other images, or
from 150 of them that were spoilt. `tuned` goes without its networks, which the checks do not use.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.ensemble.predictor import Predictor
from keras_ensembles.ensemble.preparing import no_progress
from keras_ensembles.inspection.drift import DriftDetector
from keras_ensembles.runs.training import trained_in_memory

_TRAINED, _NEW, _SPOILT, _BATCHES = 240, 500, 150, 20
_RANDOM = np.random.RandomState(0)


def _recompressed(image: Image.Image) -> Image.Image:
    image.resize((64, 64)).save(content := io.BytesIO(), "JPEG", quality=25)
    return Image.open(content).resize(image.size)


_SPOILERS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(min(image.size) / 64)),
    "darkened": lambda image: ImageEnhance.Brightness(image).enhance(0.25),
    "recompressed": _recompressed,
    "cropped": lambda image: ImageOps.crop(image, int(0.28 * min(image.size))).resize(image.size),
}


def _saved(images: Sequence[Image.Image], scratch: Path) -> list[Path]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for number, image in enumerate(images):
        image.save(folder / f"{number:04}.png", compress_level=1)
    return sorted(folder.iterdir())


def _changed(paths: Any, change: Callable[[Image.Image], Image.Image], scratch: Path) -> list[Path]:
    return _saved([change(Image.open(path).convert("RGB")) for path in paths], scratch)


def _trained(table: pd.DataFrame, recipe: str, scratch: Path) -> Predictor:
    table.to_csv(listing := scratch / "train.csv", index=False)
    settings = Settings(recipe=recipe, networks=recipe != "tuned", workers=0, use_names=False)
    with trained_in_memory(listing, settings) as fitted:
        return fitted.predictor()


def _read(predictor: Predictor, paths: Any) -> tuple[np.ndarray, np.ndarray]:
    raw = np.concatenate([chunk.raw for chunk in read_chunks(list(paths), predictor.schema)])
    return raw, predictor.preprocessor.encode(raw, no_progress)


def _flagged(predictor: Predictor, **sets: Any) -> str:
    shares = (predictor.predict(_read(predictor, x)[1])["unfamiliar"].mean() for x in sets.values())
    return ", ".join(f"{name} {share:.1%}" for name, share in zip(sets, shares, strict=True))


def _reported(predictor: Predictor, paths: Any, labels: pd.Series, skew: float = 0) -> str:
    """With a `skew` of 1, each class is half as common as the one before, in a random order."""
    (raw, encoded), (codes, names), count = _read(predictor, paths), labels.factorize(), 0
    for _ in range(_BATCHES):
        chances = (0.5 ** (skew * _RANDOM.permutation(len(names))))[codes]
        rows = _RANDOM.choice(len(raw), 100, replace=False, p=chances / chances.sum())
        (batch := DriftDetector(predictor)).add(
            raw[rows], encoded[rows], predictor.predict(encoded[rows])
        )
        count += bool(batch.differences())
    given = np.array(predictor.target.names)[predictor.predict(encoded)["scores"].argmax(axis=1)]
    return f"{count} of {_BATCHES} reported, {np.mean(given == labels):.1%} right"


def main(recipe: str, folders: Sequence[Path], scratch: Path) -> None:
    sets = {}
    for folder in folders:
        paths = sorted(folder.absolute().glob("*/*.*"))
        table = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
        sets[folder.name] = table.sample(frac=1, random_state=0)[: _TRAINED + _NEW]
    sides = _RANDOM.choice([64, 224], 40)
    noise = [Image.fromarray(_RANDOM.randint(256, size=(n, n, 3), dtype=np.uint8)) for n in sides]
    blanks = [Image.new("RGB", (99, 99), (level,) * 3) for level in range(0, 256, 15)]
    odd = {"noise": _saved(noise, scratch), "blanks": _saved(blanks, scratch)}
    for name, table in sets.items():
        predictor, new = _trained(table[:_TRAINED], recipe, scratch), table[_TRAINED:]
        others = {key: other["path"][:200] for key, other in sets.items() if key != name}
        print(f"{name}: {_flagged(predictor, own=new['path'], **odd, **others)}", flush=True)
        print(f"  same source: {_reported(predictor, new['path'], new['label'])}")
        print(f"  skewed: {_reported(predictor, new['path'], new['label'], 1)}")
        for how, change in _SPOILERS.items():
            paths = _changed(new["path"][:_SPOILT], change, scratch)
            print(f"  {how}: {_reported(predictor, paths, new['label'][:_SPOILT])}", flush=True)
    if recipe == "pretrained":
        colour, grey, *foreign = sets.values()
        grey = grey[:270].assign(path=_changed(grey["path"][:270], ImageOps.grayscale, scratch))
        strays = [*odd["noise"][:2], odd["blanks"][0], *foreign[0]["path"][-2:]]
        mixed = pd.concat([colour[:120], grey[:120], grey[:5].assign(path=strays)])
        own = [*colour["path"][120:270], *grey["path"][120:]]
        predictor, other = _trained(mixed, recipe, scratch), foreign[0]["path"][:200]
        new_odd = {name: paths[2:] for name, paths in odd.items()}
        print(f"mixed: {_flagged(predictor, own=own, **new_odd, other=other)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], list(map(Path, sys.argv[2:])), Path(temporary))
