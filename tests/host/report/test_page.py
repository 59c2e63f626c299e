import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import hand_models
import plantfit
from plantfit.cli import main
from plantfit.models.boxes import format_boxes
from plantfit.models.evidence import Evidence
from plantfit.models.tree import Split
from plantfit.records.record import Finding

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def report(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def main_of(path):
    return re.search("<main>.*</main>", Path(path).read_text("utf-8"), re.DOTALL)[0]


def summary_of(*things):
    return plantfit.write_report(things, "page.html")[0].summary


def test_files_of_every_kind_share_a_page_with_the_verdict_first(record, model, controller, run):
    names = "log.csv", "model.json", "controller.json", "run.csv"
    for thing, name in zip((record, plantfit.fit(record), controller, run), names, strict=True):
        thing.save(name)
    said = json.loads(report(*names, "--json").stdout)
    assert said["file"] == "log.html"
    assert [(s["kind"], s["level"]) for s in said["sections"]] == [
        (kind, "good") for kind in ("run", "record", "model", "controller")
    ]
    page = main_of("log.html")
    assert page.rindex('class="verdict') < page.index("<table") < page.index("<figure")
    assert page.count("<figure") == 9
    assert re.search(r"<td>gain</td><td>(5|5\.0\d*|4\.99\d*)</td><td>± [\d.e-]+</td><td>K/%", page)
    assert f"<td>{controller.margins[0].sensitivity_peak:.2f}</td>" in page
    assert "Steps that went as designed: 2 of 2" in page


@pytest.mark.parametrize(
    ("name", "mark"), [("a.PNG", b"PNG"), ("a.svg", b"<svg"), ("a.pdf", b"%PDF")]
)
def test_the_suffix_chooses_a_picture(model, name, mark):
    model.save("model.json")
    assert report("model.json", "-o", name, "--chart", "Bode").exit_code == 0
    assert mark in Path(name).read_bytes()[:400]


def test_a_plain_log_takes_its_columns_and_period_from_the_model(model, record):
    columns = np.column_stack([record.y[::-1], record.y, record.u])
    np.savetxt("log.txt", columns, delimiter=",", header="other,heat (K),power (%)", comments="")
    model.save("model.json")
    assert re.search(r"model.json fits 9\d", report("log.txt", "model.json").stdout)


def test_a_table_of_boxes_is_a_model():
    Path("boxes.txt").write_text(format_boxes(hand_models.arm()))
    assert "polytopic model of 7 regions" in report("boxes.txt").stdout
    assert "594.2797" in main_of("boxes.html")


def test_mistakes_are_named_and_destroy_nothing(model):
    model.save("model.json")
    Path("log.html").write_text("u,y\n1,2\n")
    Path("other.json").write_text("[1]")
    for arguments, message in [
        (["model.json", "-o", "model.json"], "being read"),
        (["log.html", "-o", "log.html"], "being read"),
        (["model.json", "-o", "out.csv"], ".html, .png"),
        (["model.json", "-o", "missing/out.html"], "missing"),
        (["absent.csv"], "Cannot open absent.csv"),
        (["other.json"], "saved model"),
        (["motor.table"], "compiled table"),
    ]:
        result = report(*arguments)
        assert result.exit_code == 1 and message in result.stderr
    assert plantfit.load("model.json").gain() == pytest.approx(5)


def test_a_poor_model_is_a_problem_and_keeps_its_advice(model):
    finding = Finding("poor", "It is poor.", "Record again.")
    evidence = Evidence("linear", 12.0, 1.0, poor=True, findings=(finding,))
    assert summary_of(replace(model, evidence=evidence)).level == "bad"
    assert "<strong>Record again.</strong>" in main_of("page.html")


def test_a_fault_lost_samples_and_a_missed_step_are_said(run):
    faulty = summary_of(replace(run, info=run.info | {"fault": "sensor", "samples_lost": 7}))
    assert faulty.level == "bad" and [f.code for f in faulty.findings] == ["fault", "lost"]
    sluggish = summary_of(replace(run, y=2 + (run.y - 2) * 0.8))
    assert sluggish.level == "bad" and "does not settle" in sluggish.findings[0].message


def test_a_step_too_small_for_the_sensor_to_judge_is_no_miss(run):
    coarse = replace(run, y=np.round(run.y / 0.07) * 0.07, info=run.info | {"resolution": 0.07})
    assert [finding.code for finding in summary_of(coarse).findings] == ["unjudged"]
    assert "unjudged" not in [f.code for f in summary_of(replace(coarse, info=run.info)).findings]


def test_thin_margins_get_the_advice_that_suits_their_cause(controller):
    for share, advice in ((1.0, "lower --feedback"), (0.1, "hunting")):
        crossover = share * controller.summary()["feedback_rad_s"]
        thin = replace(controller.margins[0], sensitivity_peak=2.5, crossover=crossover)
        summary = summary_of(replace(controller, margins=(thin,)))
        assert summary.level == "check" and advice in summary.findings[0].advice


def test_a_model_that_runs_away_is_a_problem(record):
    unstable = plantfit.from_discrete([0, 1], [1, -1.5], 1.0)
    assert summary_of(record, unstable).level == "bad"
    low, high = plantfit.plot(record, unstable, chart="data").axes[0].get_ylim()
    assert high - low < 4 * np.ptp(record.y)


@pytest.mark.parametrize(
    "y", [[1.0], [1.0, 2.0, np.nan], [np.nan] * 100, [3.0] * 100], ids=["one", "few", "nan", "flat"]
)
def test_a_record_with_next_to_nothing_still_gets_a_page(model, run, y):
    record = plantfit.Record(np.arange(len(y)) % 2, y, 1.0)
    stopped = replace(record, extras=dict.fromkeys(run.extras, y), info=run.info)
    for things in ([record], [record, model], [record, hand_models.tanks()], [stopped]):
        summary = summary_of(*things)
        assert summary.findings or things[0] is stopped or len(things) == 1
        assert "<figure" in main_of("page.html") and "nan" not in summary.verdict


@pytest.mark.parametrize(
    "model",
    [
        hand_models.arm(),
        hand_models.heater(),
        hand_models.sampled([1], [1, 0, 0], 0.01),
        hand_models.sampled([1], [1, 0, 1], 0.1),
        hand_models.sampled([1, 0], [1, 1], 0.1),
        hand_models.sampled([1], [1, 3, 3, 1], 0.1),
        plantfit.from_discrete([0, 2], [1], 1.0),
        plantfit.from_discrete([0, 1], [1, 0.8], 1.0),
    ],
    ids=["arm", "delay", "double", "undamped", "high-pass", "zeros", "gain", "ringing"],
)
def test_any_model_shows_in_a_notebook_and_on_a_page(model):
    shown = model._repr_html_()
    assert "<table>" in shown and "data:image/png" in shown and "<script" not in shown
    plantfit.write_report(model, "page.html")
    assert main_of("page.html").count("<figure") >= 3


def test_a_controller_shows_in_a_notebook(controller):
    assert "phase margin" in controller._repr_html_()


def test_a_lone_step_that_the_model_follows_is_no_problem(data):
    record = plantfit.read(data / "logs/motor_step.csv")
    summary = summary_of(record, plantfit.fit(record))
    assert summary.level == "check" and summary.findings[0].code == "constant"


def tables_of(model):
    return {table.title: table.rows for table in summary_of(model).tables}


def test_regions_have_bounds_gains_and_time_constants_in_the_plants_own_words():
    named = {"input": plantfit.Channel("drive", "V"), "output": plantfit.Channel("angle", "rad")}
    rows = tables_of(replace(hand_models.motor(), **named))["Regions"]
    assert rows[1][:3] == ["2", "-1.2 < drive (V) < 1.2", "0"]
    assert rows[2] == ["3", "drive (V) > 1.2", "2 rad/V per s", "integrator, 80 ms"]
    assert (
        "rate of angle (rad/s) > 6"
        in tables_of(replace(hand_models.arm(), **named))["Regions"][-1][1]
    )


def test_a_blend_of_signals_is_explained():
    arm = hand_models.arm()
    blended = replace(arm, tree=Split((0.5, 1.0, 0.0), 0.0, 0.1, arm.regions[1], arm.regions[1]))
    ((name, meaning),) = tables_of(blended)["Signals that choose the region"]
    assert name == "blend A" and re.search(r"0\.5 . y", meaning) and "rate of y" in meaning
    assert not re.search(r"\bz1\b", re.sub('"float32":"[^"]*"', "", main_of("page.html")))


def test_a_heater_has_an_interval_on_its_dead_time_and_no_spring(record_of):
    heater = replace(hand_models.heater(), output=plantfit.Channel("block", "degC"))
    model = plantfit.fit(record_of(heater, hold=60), "linear", order=2)
    rows = {name: cells for name, *cells in tables_of(model)["Physical parameters"]}
    assert not {"m", "c", "k", "damping ratio"} & rows.keys()
    assert float(rows["dead time"][0]) == pytest.approx(4, abs=float(rows["dead time"][1][2:]))
    assert "<td>k</td>" in hand_models.sampled([1], [1, 1, 1], 0.1)._repr_html_()
