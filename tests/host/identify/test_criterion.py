"""The criterion's derivatives, and the changes of form that must leave a model as it is."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantfit.identify.assembly import assembled
from plantfit.identify.coordinates import anchored, modal, whitened
from plantfit.identify.criterion import Fit
from plantfit.identify.extrapolation import chatter, straight_beyond
from plantfit.identify.optimiser import refined
from plantfit.identify.regularisation import penalties
from plantfit.identify.segments import (
    EVERYTHING,
    TEST,
    TRAINING,
    VALIDATION,
    Units,
    cut,
    unbroken,
)
from plantfit.identify.structure import (
    BULGES,
    ENTRY,
    FACTOR,
    ON,
    VALUES,
    Structure,
    flat_curve,
    idle_gate,
)
from plantfit.records.record import Record

seeds, counts = st.integers(0, 10_000), st.integers(1, 3)


def random_fit(seed, inputs=1, outputs=1, predicts=False):
    """A curve, an odd curve and a gate, on random data."""
    random = np.random.default_rng(seed)
    n = int(random.integers(1, 6))
    width = n + inputs + 1
    linear = random.normal(size=(n + outputs, width))
    linear[:n, :n] = 0.4 * linear[:n, :n] / np.linalg.norm(linear[:n, :n], 2) - np.eye(n)

    def signal():
        return random.normal(size=width - 1) / (width - 2)

    def curve(knots):
        term, curved = flat_curve(signal(), np.array(knots)), random.random(len(knots) - 1) < 0.5
        term.table[VALUES, 1 : len(knots) - 1] = 0.2 * random.normal(size=len(knots) - 2)
        return term.setting(BULGES, 0.2 * random.normal(size=len(curved)) * curved, curved)

    gate = idle_gate(signal(), np.array([-50, -1, 1, 50]), np.ones(width, bool))
    gate = gate.setting(FACTOR, 0.1 * random.normal(size=width), True)
    terms = curve([-50, -0.5, 0.4, 50]), replace(curve([0, 0.6, 50]), odd=True), gate
    terms = [t.setting(ON, signal(), True).setting(ENTRY, signal()[:n] / 3, True) for t in terms]
    record = Record(
        1 + 2 * random.normal(size=(400, inputs)), random.normal(size=(400, outputs)), 1
    )
    gain = 0.02 * random.normal(size=(n, outputs)) if predicts else None
    free = np.ones(linear.shape, bool)
    structure = Structure(linear, free, (0,) * inputs, terms=tuple(terms), gain=gain)
    units = Units(*np.outer([1, 2], np.ones(inputs)), *np.outer([-3, 0.5], np.ones(outputs)))
    return Fit(structure, cut(unbroken([record]), 400, units), np.zeros((1, n)))


def assert_the_gradient_is_that_of_the_loss(fit, seed):
    fit = replace(fit, data=replace(fit.data, part=TRAINING if seed % 2 else EVERYTHING))
    step = 1e-7 * np.random.default_rng(seed).normal(size=fit.structure.parameters)
    # The equations have the initial state eliminated, so it moves along with the step.
    follows = fit.normal.start_steps(step) - fit.normal.start_steps(0 * step)
    ahead, behind = (
        Fit(fit.structure.moved(sign * step), fit.data, sign * follows).losses.sum()
        for sign in (1, -1)
    )
    assert (behind - ahead) / 4 == pytest.approx(fit.normal.gradient @ step, rel=1e-3, abs=1e-8)


@given(seeds, counts, counts, st.booleans())
def test_the_gradient(seed, inputs, outputs, predicts):
    assert_the_gradient_is_that_of_the_loss(random_fit(seed, inputs, outputs, predicts), seed)


@given(seeds)
def test_the_gradient_of_errors_of_speed(seed):
    fit = random_fit(seed)
    assert_the_gradient_is_that_of_the_loss(replace(fit, data=replace(fit.data, stride=7)), seed)


@given(seeds, counts, counts, st.booleans())
def test_the_tree_is_the_structure(seed, inputs, outputs, predicts):
    fit = random_fit(seed, inputs, outputs, predicts)
    model, span = assembled(fit), fit.data.spans[0]
    wanted = -3 + 0.5 * fit.outputs()[0]
    run = model.predict(span.v(), span.y) if predicts else model.simulate(span.v())
    assert len(model.regions) <= fit.structure.regions
    assert run.reshape(wanted.shape)[100:] == pytest.approx(wanted[100:], abs=1e-6)


@given(seeds, counts, st.booleans())
def test_new_states_and_end_knots_leave_the_output_alone(seed, outputs, predicts):
    fit = random_fit(seed, 2, outputs, predicts)
    assert anchored(whitened(fit)).outputs()[0][100:] == pytest.approx(fit.outputs()[0][100:])
    linear = fit.with_structure(replace(fit.structure, terms=()))
    assert modal(linear).outputs()[0] == pytest.approx(linear.outputs()[0], abs=1e-6)


@given(seeds)
def test_a_curve_runs_on_straight_from_its_ends(seed):
    curve = random_fit(seed).structure.terms[0]
    longer, inside, ends = straight_beyond(curve), np.linspace(-50, 50, 9), np.array([-50, 50])
    slopes = (curve.curve(ends + 1e-3) - curve.curve(ends - 1e-3)) / 2e-3
    assert longer.curve(inside) == pytest.approx(curve.curve(inside), abs=1e-9)
    assert longer.curve(9 * ends) == pytest.approx(curve.curve(ends) + 8 * ends * slopes, abs=1e-6)


def test_refining_never_lets_a_mode_alternate_and_grow():
    """The data come from a curve that overcorrects at its top, where they seldom go."""
    curve = flat_curve(np.array([1.0, 0]), np.array([-4.0, 1, 4])).setting(ENTRY, np.ones(1), False)
    linear, u = np.array([[-1.5, 0.4, 0], [1, 0, 0]]), np.random.default_rng(0).normal(size=900)
    start = Structure(linear, np.zeros((2, 3), bool), (0,), terms=(curve,))
    true = start.swapping(curve, curve.setting(VALUES, np.array([0, 0, -2.1]), False))

    def fit(structure, y):
        data = cut(unbroken([Record(u, y, 1)]), 900, Units(*np.array([[0], [1], [0], [1.0]])))
        return Fit(structure, data, np.zeros((1, 1)))

    free = start.swapping(curve, curve.setting(VALUES, np.zeros(3), np.array([0, 0, 1], bool)))
    found = refined(fit(free, fit(true, u).outputs()[0]), 20)
    assert chatter(true) == pytest.approx(1.2)
    assert 0.9 < chatter(found.structure) <= 1


def test_a_friction_step_beyond_every_knot_costs_nothing():
    structure = random_fit(0).structure
    curve = replace(structure.terms[0], step=1e-3)
    assert not len(penalties(structure.swapping(structure.terms[0], curve))[0])


def test_a_run_that_diverges_has_no_standard_deviations():
    fit = random_fit(0)
    growing = replace(fit.structure, linear=50 * fit.structure.linear)
    assert not len(fit.with_structure(growing).deviations()) and len(fit.deviations())


def test_changes_reach_back_over_missing_outputs():
    y = np.array([1, 2, np.nan, 8, 16, np.nan, 64])
    data, known = replace(random_fit(0).data, stride=2), np.isfinite(y)
    assert data.changes(y[known], known).tolist() == [1, 2, 6, 14, 48]


@given(st.integers(30, 400))
def test_every_output_is_in_one_part_however_the_data_are_cut(length):
    data = random_fit(0).data
    parts = []
    for part in (TRAINING, VALIDATION, TEST):
        spans = cut(data.spans, length, data.units).spans
        parts.append(np.concatenate([span.within(part) for span in spans]))
        assert np.array_equal(parts[-1], data.spans[0].within(part))
    assert (np.sum(parts, axis=0) == 1).all()
    assert np.mean(parts, axis=1) == pytest.approx([0.75, 0.15, 0.1], abs=0.02)
