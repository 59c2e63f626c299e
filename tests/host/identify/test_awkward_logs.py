"""Each kind of log in tools/benchmarks/awkward_logs.py, and the files that first showed it."""

from dataclasses import replace

import numpy as np
import pytest
from benchmarks.awkward_logs import (
    KINDS,
    codes,
    has_that_dead_zone,
    holds,
    is_that_first_order,
    settled,
)
from benchmarks.real_accuracy import SETS, score

import plantfit

FILES = {
    # The direct term is curved too, which a model's output cannot be: no model passes 90%.
    "direct_term": lambda m: not m.evidence.closed_loop and m.evidence.fit_percent > 88,
    "one_sine": lambda m: codes(m) == {"excitation"},
    "second_heater": lambda m: (
        "lost-sign" not in codes(m) and codes(m) & {"drift", "correlated-residuals"}
    ),
    "drifting_heater": lambda m: abs(settled(m, 0) - 24) < 5 and abs(settled(m, 90) - 69) < 5,
    "single_step": lambda m: m.linear and abs(settled(m, 0) - 70.2) < 0.1,
    "ramps_and_steps_?": has_that_dead_zone,
    "frozen_sensor": lambda m: "frozen" in codes(m) and is_that_first_order(m),
    "glitches": lambda m: "outliers" in codes(m) and is_that_first_order(m),
    "no_effect": lambda m: m.evidence.poor,
    "three_levels": lambda m: m.evidence.fit_percent > 70,
}


@pytest.mark.parametrize("name", [name for name in KINDS if name not in FILES])
def test_a_kind_of_log(name):
    assert holds(name, 0)


@pytest.mark.parametrize("name", FILES)
def test_a_file(data, name):
    records = [plantfit.read(path) for path in sorted(data.glob(f"cases/{name}.csv"))]
    assert FILES[name](plantfit.fit(records))


def test_a_real_pendulum_from_a_third_of_its_log(data):
    training, test = SETS["pendulum"](data)
    part = replace(training, u=training.u[16_000:24_000], y=training.y[16_000:24_000])
    assert score(plantfit.fit(part), test) < 0.04


def test_a_real_pendulum_without_a_fifth_does_not_run_away(data):
    training = SETS["pendulum"](data)[0]
    parts = slice(5_000), slice(10_000, None)
    model = plantfit.fit([replace(training, u=training.u[p], y=training.y[p]) for p in parts])
    assert score(model, training) < 0.02


def test_a_stable_plant_logged_under_feedback_stays_stable(data):
    training, test = SETS["cd_arm"](data)
    model = plantfit.fit(training, "linear")
    assert np.abs(model.poles()).max() < 1
    assert score(model, test) < 0.26


def test_an_order_that_is_given_is_the_number_of_states(data):
    assert plantfit.fit(plantfit.read(data / "logs/tclab_step.csv"), order=1).states == 1
