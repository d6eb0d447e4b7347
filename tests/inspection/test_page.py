import html.parser

import pytest
import samples

from keras_ensembles import write_report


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
    assert not page.tags & {"i", "script", "link"}
    assert len(page.sources) > 20 and all(s.startswith("data:image/png") for s in page.sources)


def test_a_tables_report_shows_the_forest(cli, table_run):
    assert cli("report", f"--run_dir={table_run}")[0] == 0
    page = Page(table_run / "report.html")
    assert "Random forest" in page.text and "Augmented" not in page.text


@pytest.mark.parametrize("run", ["image_run", "kernel_run"])
def test_the_report_fits_a_phone(browser, request, run):
    metrics = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get(write_report(request.getfixturevalue(run)).as_uri())
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360
    assert samples.CLASS_NAMES[0] in browser.find_element("tag name", "body").text
