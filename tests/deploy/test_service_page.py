"""The page of a real server, in a real browser."""

import asyncio

import httpx
import pandas as pd
import pytest
import samples
import tifffile
from selenium.webdriver import Keys
from selenium.webdriver.support.wait import WebDriverWait

from keras_ensembles.spreadsheets import safe_cell

HOSTILE = "<img src=x onerror=document.title=1>.png"


def test_the_page_predicts_a_picture_and_names_stay_text(browser, images, tmp_path):
    client, ensemble = images
    paths = [tmp_path / f"{label}{HOSTILE}" for label in range(3)]
    for label, path in enumerate(paths):
        path.write_bytes(samples.file_of(samples.picture(label, label)))
    browser.implicitly_wait(30)
    browser.get(str(client.base_url))
    browser.find_element("id", "files").send_keys("\n".join(map(str, paths)))
    labels = [x.text for x in browser.find_elements("css selector", "article h2")]
    assert labels == ensemble.predict(paths)["label"].tolist() and samples.CLASS_NAMES[0] in labels
    assert (
        HOSTILE in browser.find_element("id", "results").text and browser.title == "Try the model"
    )
    assert browser.execute_script("return document.querySelectorAll('i, img[onerror]').length") == 0


def test_the_page_predicts_a_row_with_a_gap(browser, rows):
    browser.implicitly_wait(30)
    browser.get(str(rows[0].base_url))
    height, _, soil = browser.find_elements("css selector", "form input")
    height.send_keys("1200.5")
    soil.send_keys("sand\n")
    assert browser.find_element("css selector", "article h2").text == samples.CLASS_NAMES[0]
    assert "Confidence" in browser.find_element("id", "results").text


def shown(browser, selector="article"):
    return [element.text for element in browser.find_elements("css selector", selector)]


@pytest.mark.parametrize(
    ("typed", "text"), [("two", "'two' in column"), ("1.7k", "unit 'k'"), ("1200,5", "Confidence")]
)
def test_what_is_typed_is_read_as_predict_reads_it(browser, rows, typed, text):
    browser.set_window_size(500, 300)
    browser.implicitly_wait(30)
    browser.get(str(rows[0].base_url))
    browser.find_element("css selector", "form input").send_keys(f"{typed}\n")
    assert text in shown(browser)[0] and "100%" not in shown(browser)[0].partition("Members")[0]
    top = browser.execute_script(
        "return document.querySelector('article').getBoundingClientRect().top"
    )
    assert (
        top < browser.execute_script("return innerHeight")
        and "kernel_run" in shown(browser, "h1")[0]
    )
    assert samples.CLASS_NAMES[1] in shown(browser, ".note")[0]


def test_a_workbook_can_be_chosen_twice_and_all_its_predictions_downloaded(browser, rows, tmp_path):
    browser.implicitly_wait(30)
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    browser.get(str(rows[0].base_url))
    for count in (3, 141):
        samples.plants(count).assign(id=range(count)).to_excel(tmp_path / "a.xlsx", index=False)
        browser.find_element("id", "files").send_keys(str(tmp_path / "a.xlsx"))
        link = browser.find_element("link text", f"Download all {count} as a CSV file")
    link.click()
    WebDriverWait(browser, 30).until(lambda _: (tmp_path / "predictions.csv").exists())
    assert pd.read_csv(tmp_path / "predictions.csv")["id"].tolist() == list(range(141))


def test_each_file_gets_its_prediction_or_its_reason_and_a_late_reply_is_dropped(
    browser, images, tmp_path
):
    picture = samples.picture(0, 0)
    tifffile.imwrite(tmp_path / "big.tif", picture, bigtiff=True)
    for name, content in {
        "a.eps": samples.file_of(picture, "EPS"),
        "b.png": b"x",
        "early.png": samples.file_of(picture),
    }.items():
        (tmp_path / name).write_bytes(content)
    browser.implicitly_wait(30)
    browser.get(str(images[0].base_url))
    browser.execute_script("""const fetched = fetch; let delay = 700; window.replies = 0;
        fetch = (...cells) => new Promise((go) => { setTimeout(go, delay); delay = 0; })
            .then(() => fetched(...cells)).finally(() => window.replies++);""")
    for names in (["early.png"], ["big.tif", "a.eps", "b.png"]):
        browser.find_element("id", "files").send_keys("\n".join(str(tmp_path / x) for x in names))
    WebDriverWait(browser, 30).until(lambda _: browser.execute_script("return window.replies") == 2)
    prediction, postscript, broken = shown(browser)
    assert "Confidence" in prediction and "PostScript" in postscript and "not an image" in broken
    assert browser.find_element("css selector", "article img").get_property("naturalWidth") == 16


def test_the_form_lists_categories_and_names_every_bad_field(browser, rows, tmp_path):
    browser.implicitly_wait(30)
    browser.get(str(rows[0].base_url))
    height, width, soil = browser.find_elements("css selector", "form input")
    choices = browser.execute_script(
        "return [...arguments[0].list.options].map(x => x.value)", soil
    )
    assert choices == sorted(set(samples.plants()["soil"]))
    # Height had no gaps in training, so the form does not invite one.
    assert ["Leave it empty" in text for text in shown(browser, ".fields > div")] == [0, 1, 1]
    height.send_keys("two")
    width.send_keys("three\n")
    assert "'two'" in shown(browser)[0] and "'three'" in shown(browser)[0]
    assert browser.find_elements("css selector", "[aria-invalid=true]") == [height, width]

    height.clear()
    width.clear()
    height.send_keys("1200\n")
    (card,) = shown(browser)
    assert card.startswith(samples.CLASS_NAMES[0]) and "empty" not in card
    height.clear()
    width.send_keys("0.1\n")
    (card,) = shown(browser)
    assert "every training example had a value" in card and "do not trust" not in card

    (tmp_path / "a.png").write_bytes(samples.file_of(samples.picture(0, 0)))
    browser.find_element("id", "files").send_keys(str(tmp_path / "a.png"))
    assert "takes no images" in browser.find_element("css selector", "#results > .warning").text


def test_a_dropped_folder_is_sent_in_parts_and_escape_closes_a_picture(browser, images, tmp_path):
    client, ensemble = images
    folder = samples.write_class_folders(tmp_path / "new", 14, names=("a", "b", "c"))
    (folder / ".DS_Store").write_bytes(b"x")
    browser.implicitly_wait(30)
    browser.execute_cdp_cmd(
        "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)}
    )
    browser.get(str(client.base_url))
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        browser.execute_cdp_cmd(
            "Input.dispatchDragEvent", {"type": kind, "x": 50, "y": 50, "data": data}
        )
    browser.find_element("link text", "Download all 42 as a CSV file").click()
    WebDriverWait(browser, 30).until(lambda _: (tmp_path / "predictions.csv").exists())
    found, expected = pd.read_csv(tmp_path / "predictions.csv"), ensemble.predict(folder)
    labels = dict(
        zip(expected["input"].str.removeprefix(f"{tmp_path}/"), expected["label"], strict=True)
    )
    assert dict(zip(found["input"], found["label"], strict=True)) == {
        name: safe_cell(label) for name, label in labels.items()
    }

    (picture := browser.find_element("css selector", "article img")).click()
    enlarged = picture.size["width"]
    picture.send_keys(Keys.ESCAPE)
    assert picture.size["width"] < enlarged / 4


def test_a_file_in_another_encoding_is_read_once_that_is_named(browser, rows, tmp_path):
    samples.plants(3).assign(note="café").to_csv(tmp_path / "a.csv", index=False, encoding="cp1252")
    (tmp_path / "b.csv").write_bytes(b"%PDF-1.7\n\xe2\xe3")
    browser.implicitly_wait(30)
    browser.get(str(rows[0].base_url))
    for name, text in (("b.csv", "b.csv is a PDF"), ("a.csv", "a.csv is not in UTF-8")):
        browser.find_element("id", "files").send_keys(str(tmp_path / name))
        message = browser.find_element("css selector", "#results > .warning").text
        assert text in message and "--" not in message and "codec" not in message
    browser.find_element("id", "encoding").send_keys("W")
    assert len(shown(browser)) == 3


def test_in_a_running_event_loop_the_server_starts_in_the_background(rows):
    async def notebook_cell():
        return rows[1].serve(port=0)

    handle = asyncio.run(notebook_cell())
    assert f'href="{handle.url}"' in handle._repr_html_()
    assert httpx.get(f"{handle.url}/health", trust_env=False).json() == {"status": "ok"}
    handle.stop()
    with pytest.raises(httpx.ConnectError):
        httpx.get(handle.url, trust_env=False)
