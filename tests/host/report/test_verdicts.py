"""Verdicts on real closed loops: never Good without evidence, and with the true cause."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import plantfit
from plantfit.cli import main

RELEASED = Path(__file__).parents[2] / "released/0.1.0"
# Tables of 0.1.0 have no guards of their own, so these loops ring on.
MOTOR, HEATER = RELEASED / "motor-linked.table", RELEASED / "heater-linked.table"


def run_of(plant, job=plantfit.run, source=None, **course):
    with plantfit.emulate(plant) as port:
        try:
            return job(port, source or (MOTOR if "motor" in plant else HEATER), **course)
        except plantfit.FaultError as error:
            return error.record


def codes(verdict):
    return [finding.code for finding in verdict.findings if finding.code != "fault"]


SINE = {"setpoint": np.sin(np.arange(300) / 30), "every": 0.02}


@pytest.mark.parametrize(
    ("plant", "course", "level", "cause"),
    [
        ("motor", {"setpoint": [1, 2]}, "good", None),
        ("motor", {"setpoint": [0.09]}, "good", None),
        ("motor?load=1", {"setpoint": [1, 2]}, "good", None),
        ("motor", SINE, "good", None),
        ("heater", {"setpoint": [40, 45]}, "good", None),
        ("motor", {"setpoint": [1, 2, 1, 0], "every": 0.2}, "check", "unjudged"),
        ("motor", {"setpoint": [0.01]}, "check", "unjudged"),
        ("motor", {"setpoint": 0, "duration": 2}, "check", "unjudged"),
        ("motor", {"setpoint": [9, -9]}, "check", "saturation"),
        ("motor?tau=1.5", {"setpoint": 0.09, "duration": 6}, "bad", "ringing"),
        ("motor?tau=0.6", {"setpoint": [1, 2, 1, 0], "every": 1}, "bad", "ringing"),
        ("heater?dead_time=14", {"setpoint": 45, "duration": 600}, "bad", "ringing"),
        ("heater?dead_time=14", {"setpoint": [40, 45, 42], "every": 60}, "bad", "step"),
        ("heater", {"setpoint": 10, "duration": 300}, "bad", "out-of-reach"),
        ("heater?gain=0.2", {"setpoint": 60, "duration": 500}, "bad", "out-of-reach"),
    ],
)
def test_a_run_gets_its_level_and_cause(plant, course, level, cause):
    verdict = plantfit.judge(run_of(plant, **course))
    assert (verdict.level, next(iter(codes(verdict)), None)) == (level, cause)
    assert not verdict.passed or level == "good"
    assert "at rest" not in str(verdict)


@pytest.mark.parametrize(("plant", "level"), [("motor", "good"), ("motor?tau=1.5", "bad")])
def test_a_tracking_run_is_held_against_its_model(plant, level):
    run = run_of(plant, plantfit.track, RELEASED / "motor-polytopic.model.json", duration=10)
    assert plantfit.judge(run).level == level


def test_a_fault_is_a_problem_that_names_it_and_the_ringing_before_it():
    run = run_of("motor?tau=1.5", setpoint=0.09, duration=4)
    verdict = plantfit.judge(replace(run, info=run.info | {"fault": "limit"}))
    assert (verdict.level, codes(verdict)) == ("bad", ["ringing"])
    assert "Problem: The run ended in the fault 'limit'" in str(verdict)


def test_a_drive_that_rings_is_seen_where_the_output_hides_it(run):
    shaking = replace(run, u=0.5 + 0.45 * (-1.0) ** np.arange(len(run)))
    assert codes(plantfit.judge(shaking)) == ["ringing"]


def test_a_load_after_a_step_is_not_blamed_on_the_model(run):
    bump = 0.2 * np.exp(-(((np.arange(len(run)) - 170) / 5) ** 2))
    verdict = plantfit.judge(replace(run, y=run.y + bump))
    assert (verdict.level, codes(verdict)) == ("check", ["disturbed"])


def test_a_start_in_mid_swing_does_not_condemn_a_loop_whose_later_steps_pass(run):
    k = np.arange(len(run))
    verdict = plantfit.judge(replace(run, y=run.y + 0.3 * np.sin(k / 2) * np.exp(-k / 15)))
    assert (verdict.level, codes(verdict), verdict.passed) == ("check", ["start"], True)
    lasting = plantfit.judge(replace(run, y=run.y + 0.3 * np.sin(k / 2) * (k < 100)))
    assert (lasting.level, codes(lasting), lasting.passed) == ("bad", ["ringing"], False)


def test_each_of_several_loops_is_judged(run):
    def two(second):
        extras = {f"{key} {name}": run.extras[key] for key in run.extras for name in "AB"}
        u, y = np.column_stack([run.u, run.u]), np.column_stack([run.y, second, run.u])
        return plantfit.Record(u, y, 1, ["p", "q"], ["A", "B", "current"], extras, run.info)

    assert plantfit.judge(two(run.y)).passed
    (section,) = plantfit.write_report(two(run.y), "page.html")
    assert (section.kind, section.summary.level) == ("run", "good")
    assert [table.title for table in section.summary.tables] == ["Steps of A", "Steps of B"]
    assert [axes.get_ylabel() for axes in plantfit.plot(two(run.y)).axes] == [
        *"AB",
        "current",
        *"pq",
    ]
    verdict = plantfit.judge(two(run.y + 0.3 * np.sin(np.arange(len(run)))))
    assert verdict.level == "bad" and verdict.findings[0].message.startswith("B: ")


def test_the_terminal_json_and_the_page_agree():
    line = ["run", str(HEATER), "-p", "emulator:heater", "--setpoint", "10", "--duration", "200"]
    text = CliRunner().invoke(main, line).stdout
    printed = json.loads(CliRunner().invoke(main, [*line, "--json"]).stdout)
    summary = plantfit.write_report(printed["file"], "page.html")[0].summary
    assert printed["level"] == summary.level == "bad" and "Problem: " in text
    assert printed["findings"][0]["message"] == summary.findings[0].message
    assert summary.findings[0].message in text and "10 is out of reach" in text


def test_a_model_beside_a_record_of_another_plant_is_a_problem(record):
    model = plantfit.fit(record, "linear")
    other = replace(record, y=-2 * record.y)
    for section in plantfit.write_report([other, model], "page.html"):
        assert section.summary.level == "bad"
        assert "does not describe" in section.summary.findings[0].message
    model.save("model.json")
    other.save("other.csv")
    said = CliRunner().invoke(main, ["validate", "model.json", "other.csv"]).stdout
    assert "Problem: The model does not describe" in said
    assert "ready for" not in Path("page.html").read_text("utf-8")
