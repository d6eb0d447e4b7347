"""Takes the tutorials' pictures, from the runs that `make_tutorials` has trained."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageOps
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

_FOLDER = Path(__file__).parents[1] / "pictures"
_WIDTH = 1100
# For each tutorial: a picture's name, its page, the element that it shows, and its greatest height.
_OF_FILES = {
    "photos": [
        ("report", "runs/photos/report.html", "body", 760),
        ("photo_heat_maps", "runs/photos/report.html", "#heat", 300),
    ],
    "defects": [
        ("defect_slider", "runs/parts/evaluation.html", "#thresholds", 300),
        ("defect_outlines", "runs/parts/evaluation.html", "#outlined", 146),
    ],
    "sounds": [("sound_heat_maps", "runs/fans/report.html", "#heat", 300)],
    "effects": [("effects", "runs/tumours/report.html", "#effects figure", 400)],
    "tables": [("table_slider", "runs/tumours/evaluation.html", "#thresholds", 300)],
    "labelling": [
        ("learning_curve", "runs/photos/report.html", "figure:has([alt$='of examples'])", 600)
    ],
}


def make_pictures(tutorial: str, folder: Path) -> None:
    with _browser() as browser:
        for name, page, selector, height in _OF_FILES.get(tutorial, ()):
            browser.get((folder / page).as_uri())
            _save(browser, name, selector, height)
        if tutorial == "defects":
            _defect_heat_maps(folder)
        elif tutorial == "text":
            with _server(folder, "serve", "--run_dir=runs/messages") as url:
                browser.get(url)
                browser.find_element("css selector", "form input").send_keys("The lamp is dead\n")
                browser.find_element("css selector", "article")
                _save(browser, "prediction_page", "body", 700)
        elif tutorial == "labelling":
            flags = "--inputs=unlabelled", "--classes=circle,hexagon,square,star"
            with _server(folder, "label", *flags) as url:
                WebDriverWait(browser, 180, 3).until(lambda _: _has_guesses(browser, url))
                _save(browser, "labelling", "body", 720)


def _has_guesses(browser: webdriver.Chrome, url: str) -> bool:
    browser.get(url)
    browser.find_element("css selector", "main[aria-busy=false]")
    browser.execute_async_script("setTimeout(arguments[0], 1500)")  # The pictures load.
    return bool(browser.execute_script("return document.querySelectorAll('.group').length > 2"))


def _defect_heat_maps(folder: Path) -> None:
    rows = [sorted(folder.glob(pattern)) for pattern in ("new_parts/*.png", "why/*.heat.png")]
    size, step = 260, 268
    sheet = Image.new("RGB", (len(rows[0]) * step, len(rows) * step), "white")
    for row, paths in enumerate(rows):
        for column, path in enumerate(paths):
            sheet.paste(Image.open(path).resize((size, size)), (column * step, row * step))
    sheet.quantize().save(_FOLDER / "defect_heat_maps.png", optimize=True)


def _save(browser: webdriver.Chrome, name: str, selector: str, max_height: int) -> None:
    path, element = _FOLDER / f"{name}.png", browser.find_element("css selector", selector)
    browser.execute_script("arguments[0].scrollIntoView()", element)
    box = browser.execute_script("return arguments[0].getBoundingClientRect()", element)
    browser.save_screenshot(str(path))
    top, bottom = max(box["top"], 0), min(box["bottom"], box["top"] + max_height)
    cropped = Image.open(path).convert("RGB").crop((box["left"], top, box["right"], bottom))
    ImageOps.expand(cropped, 12, "white").save(path, optimize=True)


@contextlib.contextmanager
def _browser() -> Iterator[webdriver.Chrome]:
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for argument in ("--headless", "--disable-background-networking", "--hide-scrollbars"):
        options.add_argument(argument)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.set_window_size(_WIDTH, 1000)
        browser.implicitly_wait(60)
        yield browser


@contextlib.contextmanager
def _server(folder: Path, *arguments: str) -> Iterator[str]:
    """Starts a command that serves a page, and yields the address that it prints."""
    command = [sys.executable, "-m", "keras_ensembles", *arguments, "--port=0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            words = (word for line in process.stdout or () for word in line.split())
            yield next(word for word in words if word.startswith("http")).rstrip(",.")
        finally:
            process.terminate()
