"""With KERAS_ENSEMBLES_TEST_BROWSER=firefox, these tests use Firefox through geckodriver."""

import os
import shutil

import pytest
from label_page import CLASSES, Command, Page, write_photos

pytest.importorskip("fastapi")


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session")
def labelling_browser(request, downloads):
    if os.environ.get("KERAS_ENSEMBLES_TEST_BROWSER") != "firefox":
        browser = request.getfixturevalue("open_browser")
        behaviour = {"behavior": "allow", "downloadPath": str(downloads)}
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
        yield browser
        return
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox-esr") or shutil.which("firefox")
    options.add_argument("--headless")
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(downloads))
    options.set_preference("browser.download.alwaysOpenPanel", False)
    service = webdriver.FirefoxService(shutil.which("geckodriver"))
    with webdriver.Firefox(options, service) as browser:
        yield browser


@pytest.fixture
def page(labelling_browser, request):
    if labelling_browser.name != "firefox":
        request.getfixturevalue("browser")  # This undoes another test's phone-sized window.
    labelling_browser.implicitly_wait(0)
    labelling_browser.set_window_size(1000, 800)
    yield Page(labelling_browser)
    labelling_browser.get("about:blank")


@pytest.fixture
def folder(tmp_path):
    return write_photos(tmp_path / "new", 60)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def command(folder, output, backbones):
    with Command(folder, output, CLASSES, backbone=backbones[1], image_size=32) as started:
        yield started
