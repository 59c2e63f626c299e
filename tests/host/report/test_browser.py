"""The page in a real browser, from a file."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from selenium.webdriver import ActionChains, Chrome, ChromeOptions, ChromeService
from selenium.webdriver.support.wait import WebDriverWait

import hand_models
import plantfit

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --window-size=1240,1000"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """CI sets PLANTFIT_CHROMIUM, so that a missing browser fails there."""
    wanted = os.environ.get("PLANTFIT_CHROMIUM")
    program, driver = shutil.which(wanted or "chromium"), shutil.which("chromedriver")
    if not (program and driver):
        (pytest.fail if wanted else pytest.skip)("install chromium and chromedriver")
    options = ChromeOptions()
    options.binary_location = program
    as_root = ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*FLAGS.split(), *as_root, f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with Chrome(options, ChromeService(driver)) as started:
        yield started


def until(browser, expression):
    return WebDriverWait(browser, 90, 0.1).until(lambda b: b.execute_script(f"return {expression}"))


def show(browser, things):
    plantfit.write_report(things, "page.html")
    browser.get(Path("page.html").resolve().as_uri())
    until(browser, "document.body.dataset.drawn")
    assert browser.get_log("browser") == []


def test_every_chart_is_drawn_and_nothing_is_fetched(browser, record_of, controller, run):
    tanks = hand_models.tanks()
    show(browser, [record_of(tanks, hold=100), tanks, controller, run])
    figures = browser.find_elements("tag name", "figure")
    assert len(figures) == 10
    for figure in figures:
        assert figure.find_elements("css selector", ".scatterlayer .trace path")
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_names_stay_text(browser, record, model):
    name = "</script><b>x</b> <a href='y'>&amp;</a> %{y} $z$ <!--"
    file = "a&lt;b 'c'.json"
    replace(model, output=plantfit.Channel(name)).save(file)
    show(browser, [replace(record, output=plantfit.Channel(name)), file])
    assert name in browser.find_element("css selector", ".verdict p").text
    assert until(browser, "document.querySelector('.ytitle').textContent") == name
    assert file in [label.text for label in browser.find_elements("class name", "legendtext")]
    assert not browser.find_elements("css selector", "main b, main svg a")


def test_a_million_samples_zoom_to_single_counts_and_back(browser):
    y = 2.0**31 + np.arange(1_000_000) % 7
    y[654_321] += 100
    show(browser, plantfit.Record(np.zeros(len(y)), y, 1.0))
    plot = "document.querySelector('.plot')"
    whole = until(browser, f"{plot}.data[0].y")
    assert len(whole) < 3000 and max(whole) == y.max()
    area = browser.find_element("css selector", ".nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView()", area)
    ActionChains(browser).drag_and_drop_by_offset(area, 200, 0).perform()
    until(browser, f"{plot}.data[0].x[0] > 400000")
    browser.execute_script(f"Plotly.relayout({plot}, {{'xaxis.range': [654300, 654340]}})")
    until(browser, f"{plot}.data[0].x.length < 50")
    assert until(browser, f"{plot}.data[0].y") == y[654_300:654_341].tolist()
    ActionChains(browser).double_click(area).perform()
    until(browser, f"{plot}.data[0].x[0] == 0 && {plot}.layout.xaxis.range[1] > 990000")
