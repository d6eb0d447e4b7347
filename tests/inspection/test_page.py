import html.parser

import numpy as np
import pandas as pd
import pytest
import samples
from selenium.webdriver.support.wait import WebDriverWait

import keras_ensembles
from keras_ensembles import write_report

pytestmark = pytest.mark.usefixtures("real_plots")


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_names_stay_text(image_run):
    page = Page(write_report(image_run))
    assert all(name in page.text for name in samples.CLASS_NAMES)
    assert not page.tags & {"i", "link"}
    assert (image_run / "report.html").read_text("utf-8").count("<script") == 1  # It is its own.
    assert len(page.sources) > 20 and all(s.startswith("data:image/png") for s in page.sources)


def test_a_tables_report_shows_the_forest(cli, table_run):
    assert cli("report", f"--run_dir={table_run}")[0] == 0
    page = Page(table_run / "report.html")
    assert "Random forest" in page.text and "Augmented" not in page.text


def fits_a_phone(browser, path):
    metrics = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(path.as_uri())
    return browser.execute_script("return document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize("run", ["image_run", "kernel_run"])
def test_the_report_fits_a_phone(browser, request, run):
    assert fits_a_phone(browser, write_report(request.getfixturevalue(run)))
    assert samples.CLASS_NAMES[0] in browser.find_element("tag name", "body").text


def test_a_picture_enlarges_on_a_click(browser, image_run):
    assert fits_a_phone(browser, write_report(image_run))
    picture = browser.find_element("css selector", "[tabindex] img, img[tabindex]")
    before = picture.size["width"]
    picture.click()
    assert picture.size["width"] > 1.5 * before


def test_many_classes_and_a_date_column_on_every_page(browser, tmp_path):
    def visits(seed):
        kinds = np.arange(160) % 40
        days = pd.to_timedelta(30 * kinds + np.random.default_rng(seed).integers(0, 45, 160), "D")
        return pd.DataFrame(
            {"day": pd.Timestamp("2020-01-01") + days, "label": [f"kind_{n}" for n in kinds]}
        )

    ensemble = keras_ensembles.train(visits(0), tmp_path, networks=False, folds=2)
    ensemble.evaluate(visits(1), output=tmp_path / "evaluation.html")
    for path in (write_report(tmp_path), tmp_path / "evaluation.html"):
        assert fits_a_phone(browser, path) and "kind_39" in browser.page_source
    with samples.served(tmp_path) as (client, _):
        browser.get(str(client.base_url))
        browser.find_element("css selector", "[data-column]").send_keys("17 March 2021\n")
        shown = WebDriverWait(browser, 30).until(
            lambda x: x.find_element("css selector", "article h2")
        )
        assert shown.text == ensemble.predict(pd.DataFrame({"day": ["2021-03-17"]}))["label"][0]
