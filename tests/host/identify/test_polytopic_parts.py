from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantfit.identify.polytopic.assembly import assembled
from plantfit.identify.polytopic.frames import whitened
from plantfit.identify.polytopic.knots import anchored
from plantfit.identify.polytopic.priors import surprises
from plantfit.identify.polytopic.refinement import Fit
from plantfit.identify.polytopic.segments import Units, cut, unbroken
from plantfit.identify.polytopic.sketch import (
    BULGES,
    ENTRY,
    FACTOR,
    ON,
    VALUES,
    Sketch,
    flat_curve,
    idle_gate,
)
from plantfit.models.model import Model, Region
from plantfit.records.record import Record

seeds = st.integers(0, 10_000)
UNITS = Units(1.0, 2.0, -3.0, 0.5)


def random_fit(seed):
    """A curve, an odd curve and a gate, on random data."""
    random = np.random.default_rng(seed)
    n = int(random.integers(1, 4))
    linear = random.normal(size=(n + 1, n + 2))
    linear[:n, :n] = 0.4 * linear[:n, :n] / np.linalg.norm(linear[:n, :n], 2) - np.eye(n)

    def signal():
        return random.normal(size=n + 1) / n

    def curve(knots):
        term, curved = flat_curve(signal(), np.array(knots)), random.random(len(knots) - 1) < 0.5
        term.table[VALUES, 1 : len(knots) - 1] = 0.2 * random.normal(size=len(knots) - 2)
        return term.setting(BULGES, 0.2 * random.normal(size=len(curved)) * curved, curved)

    gate = idle_gate(signal(), np.array([-50, -1, 1, 50]), np.ones(n + 2, bool))
    gate = gate.setting(FACTOR, 0.1 * random.normal(size=n + 2), True)
    terms = curve([-50, -0.5, 0.4, 50]), replace(curve([0, 0.6, 50]), odd=True), gate
    terms = [t.setting(ON, signal(), True).setting(ENTRY, signal()[:n] / 3, True) for t in terms]
    record = Record(1 + 2 * random.normal(size=400), random.normal(size=400), 1.0)
    sketch = Sketch(linear, np.ones(linear.shape, bool), 0, terms=tuple(terms))
    return Fit(sketch, cut(unbroken([record], 0), 400, UNITS), np.zeros((1, n)))


@given(seeds, st.sampled_from([0, 7]))
def test_the_gradient_is_that_of_the_loss(seed, stride):
    fit = random_fit(seed)
    fit = replace(fit, data=replace(fit.data, stride=stride, block=100 * (seed % 2)))
    step = 1e-7 * np.random.default_rng(seed).normal(size=fit.sketch.parameters)
    # The equations have the initial state eliminated, so it moves along with the step.
    follows = fit.normal.start_steps(step) - fit.normal.start_steps(0 * step)
    ahead, behind = (
        Fit(fit.sketch.moved(sign * step), fit.data, sign * follows).losses.sum()
        for sign in (1, -1)
    )
    assert (behind - ahead) / 4 == pytest.approx(fit.normal.gradient @ step, rel=1e-3, abs=1e-9)


@given(seeds)
def test_the_tree_is_the_sketch(seed):
    fit = random_fit(seed)
    model = assembled(fit, Model(1.0, Region([[0.0]], [0.0], [0.0]), [1.0]))
    wanted = UNITS.y_centre + UNITS.y_spread * fit.outputs()[0]
    assert len(model.regions) <= fit.sketch.regions
    assert model.simulate(fit.data.spans[0].v(0))[100:] == pytest.approx(wanted[100:], abs=1e-7)


@given(seeds)
def test_new_states_and_end_knots_leave_the_output_alone(seed):
    fit = random_fit(seed)
    assert anchored(whitened(fit)).outputs()[0][100:] == pytest.approx(fit.outputs()[0][100:])


def test_a_friction_step_beyond_every_knot_surprises_nothing():
    sketch = random_fit(0).sketch
    curve = replace(sketch.terms[0], step=1e-3)
    assert not len(surprises(sketch.swapping(sketch.terms[0], curve))[0])


def test_changes_reach_back_over_missing_outputs():
    y = np.array([1, 2, np.nan, 8, 16, np.nan, 64])
    assert replace(random_fit(0).data, stride=2).changes(y, y).tolist() == [1, 2, 6, 14, 48]


def test_training_and_held_out_outputs_are_apart():
    data = replace(random_fit(0).data, block=100)
    training, held_out = (np.isfinite(part.outputs[0]) for part in (data, data.other_part))
    assert (training != held_out).all()
    assert held_out.sum() == 100
