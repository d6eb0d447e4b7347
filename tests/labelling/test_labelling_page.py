"""The ways in which a page can save a label that its user did not choose, each in a browser."""

import json

import httpx
import pandas as pd
import samples
from label_page import CLASSES, Command, saved_labels, true_class
from selenium.webdriver import Keys

# With this, the page does not learn of a change to the file until it sends an action.
_FREEZE_STATE = """
const [done] = arguments, real = fetch;
real("state").then((response) => response.text()).then((text) => {
  const frozen = async () => new Response(text, {headers: {"content-type": "application/json"}});
  window.fetch = (route, options) => {
    if (route === "actions") window.fetch = real;
    return route === "state" ? frozen() : real(route, options);
  };
  done();
});
"""


def truth(tile):
    return true_class(tile["name"])


def test_keys_and_clicks_apply_to_what_was_shown(page, command, output):
    page.open(command.url)
    first, *others = page.tiles()
    page.press("2u3")
    page.settle()
    assert saved_labels(output) == {first["name"]: CLASSES[2]}
    page.press(Keys.LEFT, "s", Keys.TAB, Keys.DOWN, Keys.UP, Keys.LEFT, Keys.LEFT, Keys.DOWN)
    below = page.cursor()["box"]
    assert below[0] == first["box"][0] and below[1] > first["box"][1]
    page.settle()
    assert saved_labels(output) == {first["name"]: CLASSES[2]}
    page.press(Keys.UP, Keys.DELETE, *(str(truth(tile) + 1) for tile in (first, *others)), "n")
    page.ready()

    # A, after a correction of a group's last tile, accepts the rest of that group.
    tiles, expected = page.tiles(), saved_labels(output)
    *rest, last = (tile for tile in tiles if tile["group"] == tiles[0]["group"])
    other = (CLASSES.index(last["group"]) + 1) % 3
    page.press(Keys.RIGHT * len(rest), str(other + 1), "a")
    page.settle()
    expected |= {tile["name"]: tile["group"] for tile in rest} | {last["name"]: CLASSES[other]}
    assert len(expected) < 40 and saved_labels(output) == expected

    page.show(button := page.find_all(".accept")[-1])
    scrolled = page.browser.execute_script("return scrollY")
    page.click(button, twice=True)
    page.settle()
    expected |= {x["name"]: x["group"] for x in tiles if x["group"] == tiles[-1]["group"]}
    assert saved_labels(output) == expected
    assert page.browser.execute_script("return scrollY") == scrolled > 0

    # Enter, after a click on Undo, means the marked input and not that button.
    page.click("#undo")
    page.press(Keys.ENTER)
    page.settle()
    for tile in [x for x in tiles if x["group"] == tiles[-1]["group"]][1:]:
        del expected[tile["name"]]
    assert saved_labels(output) == expected

    while page.tiles():
        page.press("n")
        page.ready()
    assert f"what you skipped: {60 - len(expected)} inputs" in page.text("#batch")
    page.click("#batch button")
    page.ready()
    assert len(page.tiles()) == 20 and not page.find_all("i, img[src=x], #legend b")


def test_a_stale_or_disconnected_page_saves_nothing(page, command, folder, output):
    page.open(command.url)
    first, second, *_ = page.tiles()
    page.browser.execute_async_script(_FREEZE_STATE)
    output.write_text(f"path,label\nnew/{first['name']},bars\n")
    page.press("1")
    page.wait(lambda: "changed elsewhere" in page.text("#alerts"))
    assert page.tiles()[0]["caption"] == "✓ bars"

    command.stop()
    page.press("1")
    page.wait(lambda: f"Not saved: Labelled {second['name']}" in page.text("#alerts"))
    assert "Start it again" in page.text("#blocked") and page.tiles()[1]["caption"] == "No label"

    # Another photo takes the name of the one that the tab still shows.
    (folder / page.cursor()["name"]).write_bytes((folder / first["name"]).read_bytes())
    command.start()
    page.wait(lambda: not page.text("#blocked"))
    page.press("1")
    page.wait(lambda: "changed or removed" in page.text("#alerts"))
    assert saved_labels(output) == {first["name"]: "bars"}


def test_labels_and_classes_are_reviewed_and_changed(page, command, folder, output):
    labels = {path.name: CLASSES[true_class(path.name)] for path in sorted(folder.iterdir())[::2]}
    labels |= dict.fromkeys(list(labels)[:2], "bars")
    output.write_text("path,label\n" + "".join(f"new/{x},{y}\n" for x, y in labels.items()))
    page.wait(lambda: not httpx.get(f"{command.url}/state", trust_env=False).json()["is_reading"])
    page.open(f"{command.url}/#review")
    doubted = page.tiles()[0]
    assert doubted["group"] == "Labels that look wrong"
    assert {tile["name"] for tile in page.tiles()} == set(labels)
    page.press(Keys.RIGHT, "s", Keys.ENTER, " ")
    page.ready()
    assert page.find("#viewer img").size["height"] > 300
    page.press("k")
    page.choose(changed := page.tiles()[-1], "bars")
    page.settle()
    labels[changed["name"]] = "bars"
    assert saved_labels(output) == labels
    page.reload()
    (confirmed,) = [tile for tile in page.tiles() if tile["name"] == doubted["name"]]
    assert confirmed["group"].startswith(labels[doubted["name"]])

    page.go("classes")
    page.change_class("Rename", "bars", "stripes")
    page.change_class("Merge", CLASSES[0], "stripes")
    page.change_class("Remove", CLASSES[2])
    assert saved_labels(output) == {x: "stripes" for x in labels if labels[x] != CLASSES[2]}
    assert page.text("#legend") == "2 stripes" and "Removed rings" in page.text("#last")
    for _ in range(3):
        page.press("u")
        page.ready()
    assert saved_labels(output) == labels

    page.click("#multi-label")
    page.ready()
    page.go("review")
    first, second = [tile for tile in page.tiles() if tile["caption"] == "✓ bars"][-2:]
    page.choose(first, CLASSES[0])
    page.press("3", Keys.ESCAPE)
    page.choose(second, "None of these")
    page.settle()
    lists = {name: [label] for name, label in labels.items()}
    lists |= {first["name"]: CLASSES, second["name"]: []}
    assert {name: json.loads(cell) for name, cell in saved_labels(output).items()} == lists


def test_undo_brings_a_skipped_batch_back_and_counts_every_click(page, command, output):
    page.open(command.url)
    first, *others = (tile["name"] for tile in page.tiles())
    page.press("123n")
    page.ready()
    assert page.text("#last") == "Last: Skipped 17 inputs"
    page.press("u")
    page.wait(lambda: {tile["name"] for tile in page.tiles()} == set(others[2:]))
    page.ready()
    assert len(saved_labels(output)) == 3 and not page.find_all(".skipped")

    page.go("classes")
    page.click("#undo", twice=True)
    page.settle()
    assert saved_labels(output) == {first: CLASSES[0]}
    assert [x.text for x in page.find_all("#class-list small")] == ["1 label", *["0 labels"] * 2]


def test_a_refusal_to_train_goes_when_the_labels_change(page, command):
    page.open(f"{command.url}/#train")
    page.click("#start-training")
    page.wait(lambda: "at least two classes" in page.text("#alerts"))
    page.go("label")
    page.press("1")
    page.settle()
    assert not page.text("#alerts")


def test_a_tile_shows_its_text_and_the_legend_every_class(page, sentence_encoder, output, tmp_path):
    texts = [f"{text} " * 30 for text in samples.messages(30, 0)]
    table = pd.DataFrame({f"column {n}": [n, n + 1] * 15 for n in range(8)}).assign(message=texts)
    table.to_csv(path := tmp_path / "messages.csv", index=False)
    classes = [f"a long class name {n}" for n in range(12)]
    with Command(path, output, classes, text_encoder=str(sentence_encoder)) as command:
        page.open(command.url)
        assert {tile["text"] for tile in page.tiles()} <= {text.strip() for text in texts}
        assert page.text(".tile small") == "… and 6 more columns"
        assert page.find(".tile dd").size["height"] < 150
        legend = page.find("#legend")
        assert all(name in legend.text for name in classes)
        for side in ("Width", "Height"):
            assert legend.get_property(f"scroll{side}") == legend.get_property(f"client{side}")
