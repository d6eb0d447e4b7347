"""Uses the page at random, and compares the file with a record of what the user chose.

The record is kept from what the page displays. KERAS_ENSEMBLES_TEST_SEEDS and
KERAS_ENSEMBLES_TEST_SEQUENCES make the test longer.
"""

import csv
import os
import random
import time

import pytest
from label_page import CLASSES, saved_labels, true_class
from selenium.webdriver import Keys

from keras_ensembles.web.labelling.label_file import LabelFile

SEEDS = int(os.environ.get("KERAS_ENSEMBLES_TEST_SEEDS", "1"))
SEQUENCES = int(os.environ.get("KERAS_ENSEMBLES_TEST_SEQUENCES", "5"))


def is_open(tile):
    return tile["caption"].endswith("?") or tile["caption"] == "No label"


class User:
    """Each method does one thing on the page, and notes the labels that it was meant to give."""

    def __init__(self, page, command, folder, output, seed):
        self.page, self.command, self.folder, self.output = page, command, folder, output
        self.random = random.Random(seed)
        self.classes, self.chosen, self.history = list(CLASSES), {}, []

    def choose(self, labels):
        changed = {name: x for name, x in labels.items() if self.chosen.get(name) != x}
        if changed:
            self.history.append({name: (self.chosen.get(name), x) for name, x in changed.items()})
            self.write(changed)

    def write(self, labels):
        self.chosen = {name: label for name, label in (self.chosen | labels).items() if label}

    def look_at_cursor(self):
        if tile := self.page.cursor():
            self.page.show(tile["element"])
        return tile

    def some_class(self, name):
        return true_class(name) if self.random.random() < 0.7 else self.random.randrange(3)

    def press_digit(self):
        if tile := self.look_at_cursor():
            index = self.some_class(tile["name"])
            self.page.press(str(index + 1))
            self.choose({tile["name"]: self.classes[index]})

    def press_enter(self):
        if tile := self.look_at_cursor():
            self.page.press(Keys.ENTER)
            is_guessed = tile["group"] in self.classes and not tile["caption"].startswith("✓")
            self.choose({tile["name"]: tile["group"]} if is_guessed else {})

    def press_a(self):
        group = [tile for tile in self.page.tiles() if tile["in_active_group"]]
        if group:
            self.page.show(group[0]["element"])
        self.page.press("a")
        self.accept(group)

    def accept(self, tiles):
        self.choose({x["name"]: x["caption"][:-1] for x in tiles if x["caption"].endswith("?")})

    def press_skip(self):
        if tile := self.look_at_cursor():
            self.page.press("s")
            self.history += [{}] * is_open(tile)

    def press_delete(self):
        if tile := self.look_at_cursor():
            self.page.press(Keys.DELETE)
            self.choose({tile["name"]: None})

    def press_arrow(self):
        self.page.press(self.random.choice([Keys.LEFT, Keys.RIGHT, Keys.UP, Keys.DOWN]))

    def click_class(self):
        if tiles := self.page.tiles():
            tile = self.random.choice(tiles)
            label = self.classes[self.some_class(tile["name"])]
            self.page.choose(tile, label, twice=self.random.random() < 0.5)
            self.choose({tile["name"]: label})

    def double_click_accept(self):
        if buttons := self.page.find_all("#batch .accept"):
            button = self.random.choice(buttons)
            title = button.find_element("xpath", "../span").get_attribute("textContent")
            group = [tile for tile in self.page.tiles() if tile["group"] == title]
            self.page.click(button, twice=True)
            self.accept(group)

    def undo(self):
        if self.random.random() < 0.5:
            self.page.press("u")
        else:
            self.page.click("#undo")
        self.page.ready()
        step = self.history.pop() if self.history else {}
        self.write({x: old for x, (old, new) in step.items() if self.chosen.get(x) == new})
        if present := {name for name in step if (self.folder / name).exists()}:
            assert self.page.cursor()["name"] in present

    def next_batch(self):
        self.history += [{}] * any(map(is_open, self.page.tiles()))
        self.page.click("#next" if self.page.tiles() else "#batch > *:last-child", twice=True)
        if not self.page.text("#label-view h1"):
            self.page.go("label")
        self.page.ready()

    def reload(self):
        self.page.reload()

    def restart(self):
        """The command starts again with one photo fewer, so the others get new row numbers."""
        self.page.settle()
        self.command.stop()
        shown = {tile["name"] for tile in self.page.tiles()}
        photos = sorted(self.folder.iterdir())
        next(path for path in photos if path.name not in shown).unlink()
        self.command.start()
        self.page.wait(lambda: f"of {len(photos) - 1} " in self.page.text("#count"))
        self.page.ready()

    def edit_by_hand(self):
        self.page.settle()
        name = self.random.choice(sorted(path.name for path in self.folder.iterdir()))
        self.write({name: (label := self.random.choice([*self.classes, None]))})
        with self.output.open("w", encoding="utf-8", newline="") as file:
            lines = [(f"new/{name}", label) for name, label in sorted(self.chosen.items())]
            csv.writer(file).writerows([("path", "label"), *lines])

        def is_shown():
            captions = [tile["caption"] for tile in self.page.tiles() if tile["name"] == name]
            return all(x == f"✓ {label}" if label else x[0] != "✓" for x in captions)

        self.page.wait(is_shown)


IN_PLACE = [User.press_digit] * 5 + [User.press_enter, User.press_a, User.press_skip] * 2
IN_PLACE += [User.press_delete, User.press_arrow, User.click_class, User.double_click_accept]
DISRUPTIONS = [User.next_batch, User.edit_by_hand, User.reload, User.undo, User.restart]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_file_holds_exactly_what_the_user_chose(
    page, command, folder, output, monkeypatch, seed
):
    write, delays = LabelFile.write, random.Random(seed)

    def slow_write(*arguments):
        time.sleep(delays.choice([0, 0, 0, 0.25]))
        write(*arguments)

    monkeypatch.setattr(LabelFile, "write", slow_write)
    user = User(page, command, folder, output, seed)
    page.open(command.url)
    disruptions = DISRUPTIONS[:1] + user.random.sample(DISRUPTIONS[1:], len(DISRUPTIONS) - 1)
    for sequence in range(SEQUENCES):
        steps = user.random.choices([*IN_PLACE, User.undo, User.undo], k=6)
        steps.insert(user.random.randint(3, 6), disruptions[sequence % len(disruptions)])
        for step in steps:
            before = [(tile["name"], tile["box"]) for tile in page.tiles()]
            step(user)
            print(step.__name__, page.text("#last"))
            tiles = page.tiles()
            for tile in tiles:
                shown = tile["caption"][2:] if tile["caption"].startswith("✓") else None
                assert shown == user.chosen.get(tile["name"]), tile["name"]
            if step in IN_PLACE or step in (User.edit_by_hand, User.restart):
                assert [(tile["name"], tile["box"]) for tile in tiles] == before
        page.settle()
        assert saved_labels(output) == user.chosen
        assert "Not saved" not in page.text("#alerts")
    assert user.chosen
