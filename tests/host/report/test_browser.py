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


def show(browser, things, width=1280):
    """A narrow window is a phone's, with a touch screen. With no `things`, the last page again."""
    if things is not None:
        plantfit.write_report(things, "page.html")
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": width < 500})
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
    note = browser.find_element("class name", "thinned")
    assert "every 834 samples" in note.text
    area = browser.find_element("css selector", ".nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView()", area)
    ActionChains(browser).drag_and_drop_by_offset(area, 200, 0).perform()
    until(browser, f"{plot}.data[0].x[0] > 400000")
    browser.execute_script(f"Plotly.relayout({plot}, {{'xaxis.range': [654300, 654340]}})")
    until(browser, f"{plot}.data[0].x.length < 50")
    assert until(browser, f"{plot}.data[0].y") == y[654_300:654_341].tolist()
    until(browser, f"{plot}.querySelectorAll('.xy .points path').length == 41")
    assert note.text == ""
    ActionChains(browser).double_click(area).perform()
    until(browser, f"{plot}.data[0].x[0] == 0 && {plot}.layout.xaxis.range[1] > 990000")


# Each line of text that lies over another, or past the edge of its box or the screen
MISPLACED = """
const found = [], walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
const lines = [], range = document.createRange(), screen = document.documentElement.clientWidth;
for (let node; (node = walker.nextNode()); ) {
  if (!node.data.trim()) continue;
  const parent = node.parentElement, table = parent.closest(".table, pre");
  const box = (parent.closest(".main-svg, figure, .table, .verdict, pre, main")).getBoundingClientRect();
  range.selectNode(node);
  for (const line of range.getClientRects()) {
    if (table && line.bottom > box.bottom) continue;  // It scrolls.
    const past = Math.max(box.left - line.left, line.right - Math.min(box.right, screen), line.bottom - box.bottom);
    if (past > 1) found.push(`cut: ${node.data.slice(0, 40)}`);
    for (const [other, text] of lines) {
      const across = Math.min(line.right, other.right) - Math.max(line.left, other.left);
      const up = Math.min(line.bottom, other.bottom) - Math.max(line.top, other.top);
      if (across > 1 && up > 3) found.push(`${node.data} over ${text}`);
    }
    lines.push([line, node.data]);
  }
}
return found;
"""  # noqa: E501
LONG_NAMES = {
    "input": plantfit.Channel("Pump_duty_cycle_commanded_by_the_supervisory_controller", "percent"),
    "output": plantfit.Channel(
        "Level of the lower tank, beside the outlet valve on the left", "mm"
    ),
}


def test_no_label_is_covered_or_cut_on_a_desk_a_phone_or_paper(browser, record_of, controller, run):
    tanks, file = replace(hand_models.tanks(), **LONG_NAMES), "a_rather_long_name_" * 4 + ".json"
    tanks.save(file)
    show(browser, [record_of(tanks, hold=100), file, controller, replace(run, **LONG_NAMES)])
    assert browser.execute_script(MISPLACED) == []
    numbers = {label.text for label in browser.find_elements("class name", "annotation-text")}
    assert numbers == set("123456789")
    endings = browser.find_elements("css selector", ".verdict > :last-child")
    assert len(endings) == 4 and all("plantfit " in ending.text for ending in endings)

    sizes = "[...document.querySelectorAll('figure')].map((f) => [f.scrollWidth, f.offsetHeight])"
    browser.execute_script(f"addEventListener('beforeprint', () => (window.printed = {sizes}))")
    browser.execute_cdp_cmd("Page.printToPDF", {"paperWidth": 8.27, "paperHeight": 11.69})
    a4 = (np.array([210, 297]) - 2 * 14) / 25.4 * 96
    assert (np.array(until(browser, "window.printed")) <= a4).all()

    show(browser, None, 390)
    assert browser.execute_script(MISPLACED) == []
    area = browser.find_element("css selector", ".nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    before = browser.execute_script("return scrollY")
    for kind, y in [("Start", 450), *(("Move", y) for y in range(430, 200, -40)), ("End", None)]:
        fingers = [{"x": 200, "y": y}] * bool(y)
        touch = {"type": f"touch{kind}", "touchPoints": fingers}
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", touch)
    until(browser, f"scrollY > {before + 100}")
    assert browser.execute_script("return document.querySelector('.plot').layout.xaxis.autorange")


def test_a_hover_gives_names_units_few_digits_and_the_files_own_time(browser):
    channels = plantfit.Channel("power", "%"), plantfit.Channel("block %{y}", "degC")
    y = 20 + np.arange(101) / 3
    show(browser, plantfit.Record(y > 30, y, 0.5, *channels, info={"start_s": 86_400}))
    hover = "Plotly.Fx.hover(document.querySelector('.plot'), [{curveNumber: 0, pointNumber: 5}])"
    browser.execute_script(hover)
    lines = until(
        browser, "[...document.querySelectorAll('.hovertext .line')].map(l => l.textContent)"
    )
    assert lines == ["block %{y}: 21.67 degC", "time: 86402.5 s"]
