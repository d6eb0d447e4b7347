"""Writes the small data sets that the tutorials use, without any download.

    python examples/make_data.py FOLDER

The images and the messages are generated. The two medical tables come with scikit-learn: the
Wisconsin breast cancer data (Street et al., 1993) and the diabetes data (Efron et al., 2004).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import soundfile
from PIL import Image, ImageDraw, ImageFilter
from sklearn import datasets

_SHAPE_CORNERS = {"circle": 40, "hexagon": 6, "square": 4, "star": 10}
_MESSAGES = {
    "delivery": [
        "my {item} has not arrived yet",
        "where is the {item} that I ordered {when}",
        "the courier left the {item} at the wrong door",
        "tracking has shown nothing since {when}",
    ],
    "refund": [
        "I want my money back for the {item}",
        "I sent the {item} back {when} and have had no payment",
        "you charged me twice {when}",
        "can I return the {item} that came {when}",
    ],
    "repair": [
        "the {item} stopped working {when}",
        "my {item} makes a loud noise and gets hot",
        "a part fell off the {item}",
        "the {item} that came {when} will not switch on",
    ],
}
_ITEMS = ("kettle", "lamp", "printer", "heater", "radio", "blender", "fan", "toaster")
_TIMES = ("yesterday", "last week", "on Monday", "this morning", "a month ago")


def shape_photo(name: str, random: np.random.Generator, size: int = 90) -> Image.Image:
    """Draws a shape on a blotchy background, partly hidden behind some bars."""
    blotches = Image.fromarray(random.integers(40, 170, (4, 4, 3), np.uint8))
    image = blotches.resize((4 * size, 4 * size), Image.Resampling.BICUBIC)
    draw, corners = ImageDraw.Draw(image), _SHAPE_CORNERS[name]
    angles = random.uniform(0, 2 * np.pi) + 2 * np.pi * np.arange(corners) / corners
    radii = random.uniform(0.6, 1.2) * size * np.resize([1, 0.5 if name == "star" else 1], corners)
    points = (
        random.uniform(1.3, 2.7, 2) * size + np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    )
    draw.polygon(points.ravel().tolist(), tuple(random.integers(150, 256, 3)))
    for _ in range(4):
        ends = random.uniform(0, 4 * size, 4).tolist()
        draw.line(ends, tuple(random.integers(0, 200, 3)), size // 4)
    return image.resize((size, size), Image.Resampling.LANCZOS)


def part_photo(name: str, random: np.random.Generator, size: int = 336) -> Image.Image:
    """Draws a plate of brushed metal with a hole. Unless it is `good`, it has a small defect."""
    grain = Image.fromarray(random.normal(0, 9, (size, 12)).astype(np.float32))
    light = random.uniform(130, 180) + random.uniform(-25, 25) * np.linspace(-1, 1, size)
    pixels = np.asarray(grain.resize((size, size))) + light + random.normal(0, 3, (size, size))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    draw.circle(tuple(random.normal(0.22, 0.02, 2) * size), 0.09 * size, 30)
    place, shade = random.uniform(0.4, 0.9, 2) * size, int(random.uniform(60, 115))
    if name == "scratch":
        draw.line(
            [*place, *(place + random.uniform(8, 25, 2) * random.choice([-1, 1], 2))], shade, 2
        )
    elif name == "pit":
        draw.circle(tuple(place), random.uniform(2, 4), shade)
    return image.filter(ImageFilter.GaussianBlur(0.6))


def messages(count: int, random: np.random.Generator) -> pd.DataFrame:
    """Returns messages to a shop, each with the team that should answer it."""
    teams = np.resize(list(_MESSAGES), count)
    texts = [
        random.choice(["", "Hello, ", "Sorry, but ", "Help: "])
        + random.choice(_MESSAGES[team]).format(
            item=random.choice(_ITEMS), when=random.choice(_TIMES)
        )
        for team in teams
    ]
    return pd.DataFrame({"message": texts, "team": teams}).drop_duplicates("message")


def write_images(root: Path, share: float) -> None:
    random = np.random.default_rng(0)
    for folder, draw, counts in (
        ("photos/{}", shape_photo, dict.fromkeys(_SHAPE_CORNERS, 30)),
        ("more_photos/{}", shape_photo, dict.fromkeys(_SHAPE_CORNERS, 15)),
        ("unlabelled", shape_photo, dict.fromkeys(_SHAPE_CORNERS, 10)),
        ("good_parts", part_photo, {"good": 40}),
        ("checked_parts/{}", part_photo, {"good": 20, "scratch": 10, "pit": 10}),
    ):
        for name, count in counts.items():
            (destination := root / folder.format(name)).mkdir(parents=True, exist_ok=True)
            for _ in range(max(round(share * count), 2)):
                draw(name, random).save(destination / f"{random.integers(10**6):06}.png")
    for folder, draw, names in (
        ("new_photos", shape_photo, ("star", "circle", "hexagon")),
        ("new_parts", part_photo, ("good", "scratch", "pit")),
    ):
        (root / folder).mkdir(exist_ok=True)
        for letter, name in zip("abc", names, strict=True):
            draw(name, random).save(root / folder / f"{letter}.png")
    part_photo("good", random).save(root / "new_photos" / "d.png")


def write_tables(root: Path, share: float) -> None:
    cancer = datasets.load_breast_cancer(as_frame=True)
    tumours = cancer.data[["mean radius", "mean texture", "mean smoothness", "mean symmetry"]]
    tumours = tumours.rename(columns=lambda name: name.removeprefix("mean "))
    tumours = tumours.assign(diagnosis=cancer.target_names[cancer.target])
    tumours = tumours.sample(frac=max(share, 0.5), random_state=0)
    tumours[:-200].to_csv(root / "tumours.csv", index=False)
    tumours[-200:].to_csv(root / "more_tumours.csv", index=False)
    tumours[-4:].drop(columns="diagnosis").to_csv(root / "new_tumours.csv", index=False)
    (root / "costs.csv").write_text("true,predicted,cost\nmalignant,benign,10\n")

    patients = datasets.load_diabetes(as_frame=True, scaled=False).frame
    patients = patients.rename(columns={"target": "progression"}).sample(frac=share, random_state=0)
    patients[:-3].to_csv(root / "diabetes.csv", index=False)
    patients[-3:].drop(columns="progression").to_csv(root / "new_diabetes.csv", index=False)

    messages(60, np.random.default_rng(0)).to_csv(root / "messages.csv", index=False)
    new = ["Nobody has brought my parcel", "The handle snapped", "What is the capital of Peru?"]
    pd.DataFrame({"message": new}).to_csv(root / "new_messages.csv", index=False)


def write_recordings(folder: Path, share: float) -> None:
    """Writes the sounds of a fan, and the traces of an accelerometer."""
    random, times = np.random.default_rng(0), np.arange(32_000) / 16_000

    def write_fan(path: Path, fault: str) -> None:
        speed = random.uniform(90, 130)
        sound = sum(np.sin(2 * np.pi * speed * x * times) / x for x in range(1, 6)) / 12
        sound += random.normal(0, random.uniform(0.01, 0.03), len(times))
        is_during = np.abs(times - random.uniform(0.3, 1.7)) < 0.15
        if fault == "squeak":
            sound += 0.06 * is_during * np.sin(2 * np.pi * random.uniform(2000, 3000) * times)
        elif fault == "rattle":
            sound += is_during * (times * 25 % 1 < 0.15) * random.normal(0, 0.15, len(times))
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, sound, 16_000)

    for fault in ("healthy", "rattle", "squeak"):
        write_fan(folder / "new_sounds" / f"{fault}.wav", fault)
        for number in range(round(30 * share)):
            write_fan(folder / "fans" / fault / f"{number}.wav", fault)
    soundfile.write(folder / "new_sounds" / "unplugged.wav", 0 * times, 16_000)

    for gesture, axis in (("nod", 2), ("shake", 0)):
        (folder / "gestures" / gesture).mkdir(parents=True, exist_ok=True)
        for number in range(round(24 * share)):
            seconds = np.arange(random.integers(80, 120)) / 50
            values = random.normal((0, 0, 9.8), 0.5, (len(seconds), 3))
            values[:, axis] += np.sin(2 * np.pi * random.uniform(1.5, 3) * seconds)
            table = pd.DataFrame(values.round(2), pd.Index(seconds, name="time"), list("xyz"))
            table.to_csv(folder / "gestures" / gesture / f"{number}.csv")


def main(folder: str, share: float = 1.0) -> None:
    """Writes every data set. With a `share` below 1, they are smaller."""
    write_images(Path(folder), share)
    write_tables(Path(folder), share)
    write_recordings(Path(folder), share)


if __name__ == "__main__":
    main(sys.argv[1])
