"""Measures the detection of out-of-distribution images and of drift, with the false alarm rates.

    python -m benchmarks.unfamiliar pretrained|tuned SET SET ...

Each SET is a folder with a folder for each class. A run is trained on 240 of its images. With
`pretrained`, a second one is trained on the first two sets mixed: one in grey and one in colour,
with 2% of outliers. Batches of 100 are drawn 20 times from up to 500 of a set's other images, or
from 150 of them that were corrupted. `tuned` runs without its networks, which neither check uses.
"""

import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Features, take_rows
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.prediction.drift import DriftDetector
from keras_ensembles.prediction.predictor import Predictor

_TRAIN_SIZE = 240
_TEST_SIZE = 500
_CORRUPTED_SIZE = 150
_BATCHES = 20
_RANDOM = np.random.RandomState(0)


def _recompressed(image: Image.Image) -> Image.Image:
    content = io.BytesIO()
    image.resize((64, 64)).save(content, "JPEG", quality=25)
    return Image.open(content).resize(image.size)


_CORRUPTIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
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


def _transformed(
    paths: Iterable[Path], transform: Callable[[Image.Image], Image.Image], scratch: Path
) -> list[Path]:
    return _saved([transform(Image.open(path).convert("RGB")) for path in paths], scratch)


def _trained(table: pd.DataFrame, recipe: str, scratch: Path) -> Predictor:
    listing = scratch / "train.csv"
    table.to_csv(listing, index=False)
    settings = Settings(recipe=recipe, networks=recipe != "tuned", workers=0, use_names=False)
    with trained_in_memory(listing, settings) as fitted:
        return fitted.predictor()


def _encode(predictor: Predictor, paths: Iterable[Path]) -> tuple[pd.DataFrame, Features]:
    rows = pd.concat(chunk.all_rows() for chunk in read_chunks(list(paths), predictor.schema))
    return rows, predictor.preprocessor.encode(rows, use_cache=True)


def _flagged(predictor: Predictor, **sets: Iterable[Path]) -> str:
    """Describes the share of each set that is flagged as out of distribution."""
    shares = []
    for name, paths in sets.items():
        _, features = _encode(predictor, paths)
        shares.append(f"{name} {predictor.predict(features)['unfamiliar'].mean():.1%}")
    return ", ".join(shares)


def _drift_reports(
    predictor: Predictor, paths: Iterable[Path], labels: pd.Series, skew: float = 0
) -> str:
    """With a `skew` of 1, each class is half as common as the one before, in a random order."""
    rows, features = _encode(predictor, paths)
    codes, names = labels.factorize()
    count = 0
    for _ in range(_BATCHES):
        weights = (0.5 ** (skew * _RANDOM.permutation(len(names))))[codes]
        batch = _RANDOM.choice(len(rows), 100, replace=False, p=weights / weights.sum())
        batch_features = take_rows(features, batch)
        detector = DriftDetector(predictor)
        detector.add(rows.iloc[batch], batch_features, predictor.predict(batch_features))
        count += bool(detector.differences())
    scores = predictor.predict(features)["scores"]
    predicted = np.array(predictor.target.names)[scores.argmax(axis=1)]
    return f"{count} of {_BATCHES} reported, {np.mean(predicted == labels):.1%} right"


def _report_mixture(
    tables: Sequence[pd.DataFrame], synthetic: dict[str, list[Path]], scratch: Path
) -> None:
    """Trains on the first two tables with a few outliers. The third is out of distribution."""
    colour, grey, other, *_ = tables
    grey = grey[:270].assign(path=_transformed(grey["path"][:270], ImageOps.grayscale, scratch))
    outliers = [*synthetic["noise"][:2], synthetic["blanks"][0], *other["path"][-2:]]
    train = pd.concat([colour[:120], grey[:120], grey[:5].assign(path=outliers)])
    predictor = _trained(train, "pretrained", scratch)
    own = [*colour["path"][120:270], *grey["path"][120:]]
    unseen = {name: paths[2:] for name, paths in synthetic.items()}
    print(f"mixed: {_flagged(predictor, own=own, **unseen, other=other['path'][:200])}")


def main(recipe: str, folders: Sequence[Path], scratch: Path) -> None:
    sets = {}
    for folder in folders:
        paths = sorted(folder.absolute().glob("*/*.*"))
        table = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
        sets[folder.name] = table.sample(frac=1, random_state=0)[: _TRAIN_SIZE + _TEST_SIZE]
    sizes = _RANDOM.choice([64, 224], 40)
    noise = [Image.fromarray(_RANDOM.randint(256, size=(n, n, 3), dtype=np.uint8)) for n in sizes]
    blanks = [Image.new("RGB", (99, 99), (level,) * 3) for level in range(0, 256, 15)]
    synthetic = {"noise": _saved(noise, scratch), "blanks": _saved(blanks, scratch)}
    for name, table in sets.items():
        predictor = _trained(table[:_TRAIN_SIZE], recipe, scratch)
        test = table[_TRAIN_SIZE:]
        others = {key: other["path"][:200] for key, other in sets.items() if key != name}
        print(f"{name}: {_flagged(predictor, own=test['path'], **synthetic, **others)}", flush=True)
        print(f"  same source: {_drift_reports(predictor, test['path'], test['label'])}")
        print(f"  skewed: {_drift_reports(predictor, test['path'], test['label'], skew=1)}")
        sample = test[:_CORRUPTED_SIZE]
        for corruption, transform in _CORRUPTIONS.items():
            paths = _transformed(sample["path"], transform, scratch)
            reports = _drift_reports(predictor, paths, sample["label"])
            print(f"  {corruption}: {reports}", flush=True)
    if recipe == "pretrained":
        _report_mixture(list(sets.values()), synthetic, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], list(map(Path, sys.argv[2:])), Path(temporary))
