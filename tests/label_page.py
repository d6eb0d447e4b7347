"""Starts the labelling page, and uses it in a browser as a person does."""

import asyncio
import contextlib
import csv

import samples
from PIL import Image
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import keras_ensembles

CLASSES = ["<b>checks", "bars", "rings & <img src=x>"]
_READ_TILES = """
return [...document.querySelectorAll("main > :not([hidden]) .tile")].map((tile) => {
  const group = tile.closest(".group"), box = tile.getBoundingClientRect();
  return {
    element: tile,
    name: tile.title.split(/[\\\\/]/).pop(),
    text: tile.querySelector("dd")?.textContent,
    caption: tile.querySelector("b").textContent,
    group: group.querySelector("h2 span").textContent,
    in_active_group: group.classList.contains("active"),
    is_cursor: tile.classList.contains("cursor"),
    box: [box.left, box.top + scrollY, box.width, box.height].map(Math.round),
  };
});
"""
_IS_READY = """
return document.querySelector("main")?.getAttribute("aria-busy") === "false"
  && [...document.querySelectorAll("#batch img")].every((image) => image.complete);
"""


def write_photos(folder, count):
    """The digit before the dash in a file's name is the index of its class."""
    folder.mkdir()
    for row, pixels in enumerate(samples.pictures(count // 3, size=(24, 24))[0]):
        Image.fromarray(pixels).save(folder / f"=<i>{row % 3}-{row:03}.png")
    return folder


def true_class(name):
    return int(name.partition("-")[0][-1])


def saved_labels(path):
    """Returns the label file's labels, by the last part of the first cell."""
    if not path.exists():
        return {}
    with path.open(encoding="utf-8", newline="") as file:
        lines = list(csv.reader(file))[1:]
    labels = {line[0].rpartition("/")[2]: line[-1] for line in lines}
    assert len(labels) == len(lines)
    return labels


class Command(contextlib.AbstractContextManager):
    """`label` as a notebook starts it. It keeps its port when it is started again."""

    def __init__(self, *arguments, **settings):
        self._arguments, self._settings, self._port = arguments, settings, 0
        self.start()

    def start(self):
        async def cell():
            return keras_ensembles.label(*self._arguments, port=self._port, **self._settings)

        self._handle = asyncio.run(cell())
        self.url = self._handle.url
        self._port = int(self.url.rpartition(":")[2])

    def stop(self):
        self._handle.stop()

    def __exit__(self, *_):
        self.stop()


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, url):
        self.browser.get(url)
        self.ready()

    def reload(self):
        self.browser.refresh()
        self.ready()

    def wait(self, condition, seconds=60):
        return WebDriverWait(self.browser, seconds, 0.02).until(lambda _: condition())

    def ready(self):
        self.wait(lambda: self.browser.execute_script(_IS_READY))

    def settle(self):
        """Waits until no action is on its way."""
        self.wait(lambda: self.text("#saving") != "Saving…")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def find_all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def text(self, selector):
        script = "const x = document.querySelector(arguments[0]); return x?.checkVisibility() "
        return self.browser.execute_script(f"{script} ? x.textContent : ''", selector)

    def tiles(self):
        return self.browser.execute_script(_READ_TILES)

    def cursor(self):
        return next((tile for tile in self.tiles() if tile["is_cursor"]), None)

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def show(self, element):
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)

    def click(self, target, twice=False):
        element = self.find(target) if isinstance(target, str) else target
        self.show(element)
        actions = ActionChains(self.browser, duration=0)
        (actions.double_click if twice else actions.click)(element).perform()

    def go(self, view):
        self.find(f"nav [href='#{view}']").click()
        self.wait(lambda: self.text(f"#{view}-view h1"))
        self.ready()

    def choose(self, tile, text, twice=False):
        """Opens a tile, and clicks the button that starts with `text`."""
        self.click(tile["element"], twice)
        self.ready()
        buttons = self.find_all("#viewer[open] button")
        self.click(next(x for x in buttons if x.text.startswith(text)), twice)

    def change_class(self, verb, name, value=""):
        buttons = self.find_all("#class-list button")
        self.click(next(x for x in buttons if x.get_attribute("aria-label") == f"{verb} {name}"))
        if value:
            self.press(value)
        self.click("#class-confirm")
        self.ready()

    def label_batch(self, truth):
        """Presses the right class's key for each tile. `truth` gives a tile's class index."""
        self.press(*(str(truth(tile) + 1) for tile in self.tiles()))
