"""Feedback is limited by uncertainty, noise and delay, and large moves brake in time."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hand_models as hand
import plantfit
from plantfit.control.injection import Injection, multisine, tones
from plantfit.control.metrics import step_metrics
from plantfit.control.simulation import simulate_loop
from plantfit.identify.frequency_fit import fit_response
from plantfit.models.evidence import Evidence
from plantfit.models.uncertainty import Uncertainty

QUIET = Evidence(noise=1e-5)


@settings(max_examples=8)
@given(st.floats(0.3, 3), st.floats(0.05, 2), st.integers(0, 6), st.booleans())
def test_any_second_order_plant_keeps_its_bounds_and_does_not_overshoot(rate, ratio, lag, holds):
    below = [1, 2 * ratio * rate, rate**2 * holds]
    controller = plantfit.design(hand.sampled([1], below, 0.05, input_lag=lag))
    assert 1.5 < controller.least_margins.sensitivity_peak < 2.1
    assert controller.drive_noise < 0.017 * 2
    low, high = controller.verified.outputs
    ticks = round(2 * controller.verified.longest_move / 0.05)
    board = plantfit.compile_table(controller).start()
    run = simulate_loop(board, controller.model, np.repeat([high, low], ticks), start=low)
    assert all(step.overshoot < 1.5 for step in step_metrics(run))
    assert abs(run.u).max() > 0.99  # It used the whole drive.


def test_a_slower_response_does_not_soften_the_feedback():
    quick, slow = (plantfit.design(hand.heater(), settling=time) for time in (60, 600))
    assert quick.feedback == slow.feedback


def test_feedback_stays_below_where_the_data_end():
    model = hand.sampled([20], [1, 2, 0], 0.005, evidence=QUIET)
    hertz = np.geomspace(0.01, 100, 60)
    gains = abs(model.frequency_response(hertz))

    def bandwidth(known_to):
        error = np.where(hertz < known_to, 0.03, 100) * gains
        uncertain = replace(model, uncertainty=Uncertainty(hertz, error[None, :, None, None]))
        return plantfit.design(uncertain).feedback.bandwidth

    assert bandwidth(1) < bandwidth(100) / 4


def test_an_injection_gives_the_response_through_a_transient_and_a_fit_finds_its_mode():
    below = np.polymul([1, 2, 0], [1, 4, 5000])
    model = hand.sampled([1e5], below, 0.005)
    u = np.tile(multisine(400, np.ones(len(tones(400)))), 3) + 0.2
    y = model.simulate(u) + np.random.default_rng(0).normal(0, 1e-5, len(u))
    injection = Injection(0.0, u.reshape(3, -1), y.reshape(3, -1))
    response, error = injection.response(None)
    true = model.frequency_response(injection.frequencies / (2 * np.pi * 0.005))
    assert np.mean(abs(response - true) < 3 * error) > 0.85
    assert np.median(abs(response / true - 1)) < 0.02
    poles = np.log(1 + fit_response(injection.frequencies, response, error, 0, 4).poles) / 0.005
    assert abs(poles).max() == pytest.approx(5000**0.5, rel=0.02)


def test_a_drifting_heaters_model_gets_an_answer(data):
    model = plantfit.load(data / "cases" / "stalls_design.model.json")
    assert plantfit.design(model).least_margins.stable
