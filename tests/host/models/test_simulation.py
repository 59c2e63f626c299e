from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from plantfit.errors import DataError
from plantfit.models.equilibria import equilibrium, linearise, resting_state
from plantfit.models.model import Model, Region
from plantfit.models.simulation import simulate, trajectory
from plantfit.models.tree import Split, weighted

seeds = st.integers(0, 10_000)


def random_model(seed, depth):
    random = np.random.default_rng(seed)
    n = int(random.integers(1, 5))

    def node(levels):
        if not levels:
            step = random.normal(size=(n, n))
            step *= 0.8 / np.linalg.norm(step, 2)
            return Region(step - np.eye(n), random.normal(size=n), random.normal(size=n))
        on, width = tuple(random.normal(size=n + 1)), float(random.choice([0, 0.5, 3]))
        return Split(on, random.normal(), width, node(levels - 1), node(levels - 1))

    return Model(1.0, node(depth), random.normal(size=n), D=random.normal(), d=3.0)


def dead_zone():
    def piece(gain, offset):
        return Region([[-0.1]], [gain], [offset])

    upper = Split((0.0, 1.0), 0.5, 0.0, piece(0, 0), piece(1, -0.5))
    return Model(1.0, Split((0.0, 1.0), -0.5, 0.0, piece(1, 0.5), upper), [1.0])


@given(seeds)
def test_follows_the_definition(seed):
    model = random_model(seed, 3)
    model = replace(model, input_lag=2, state_limits=[[-2, 3]] * model.states)
    u = np.random.default_rng(seed).normal(size=30)
    x, wanted = np.ones(model.states), []
    for v in [u[0], u[0], *u[:-2]]:
        wanted.append(model.C @ x + model.D * v + model.d)
        blend = weighted(model.tree, np.append(x, v).dot)
        x = np.clip(x + sum(w * (r.A @ x + r.B * v + r.b) for w, r in blend), -2, 3)
    assert simulate(model, u, state=np.ones(model.states)) == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(4))
def test_a_long_linear_run_is_the_same_as_stepping(seed):
    model, u = random_model(seed, 0), np.random.default_rng(seed).normal(size=30_011)
    stepped = trajectory(model, u) @ model.C + model.D * u + model.d
    np.testing.assert_allclose(simulate(model, u), stepped, atol=1e-11)


@given(seeds)
def test_the_first_outputs_set_a_linear_state(seed):
    model, u = random_model(seed, 0), np.random.default_rng(seed).normal(size=200)
    y = simulate(model, u)[100:]
    first = np.where(np.arange(20) == 7, np.nan, y[:20])
    assert simulate(model, u[100:], first) == pytest.approx(y, abs=1e-5)


def test_a_moving_start_is_found_from_inside_a_friction_step():
    def piece(damping, force):
        return Region([[0, 1e-3], [0, -damping]], [0, 0.6], [0, force])

    on = (0.0, 1.0, 0.0)
    upper = Split(on, 0.024, 0.0, piece(1.0, 0), piece(0.004, -0.024))
    model = Model(1e-3, Split(on, -0.024, 0.0, piece(0.004, 0.024), upper), [1.0, 0.0])
    u = np.full(200, 0.02)
    y = simulate(model, u, state=(3.0, -2.0))
    assert simulate(model, u, y[:20]) == pytest.approx(y, abs=1e-6)


@pytest.mark.parametrize("leak", [1e-4, -1e-4, 1e-6])
def test_a_start_on_a_saturation_is_found(leak):
    def piece(slope, offset):
        return Region([[-0.05, 0], [0.05 * slope, -0.05]], [0.05, 0], [0, 0.05 * offset])

    tree = Split((1.0, 0.0, 0.0), 0.5, 0.0, piece(1, 0), piece(leak, 0.5))
    ranges = {"state_range": [[-2, 2], [-2, 0.6]], "state_limits": [[-8, 8], [-6, 4]]}
    model = Model(1.0, tree, [0.0, 1.0], **ranges)
    u = np.cos(np.arange(300) / 20) - 0.5
    y = simulate(model, u, state=(1.0, 0.55))
    assert simulate(model, u, y[:50]) == pytest.approx(y, abs=1e-4)


def test_one_output_starts_the_run_there():
    assert simulate(dead_zone(), np.zeros(3), [4.0]) == pytest.approx([4, 3.6, 3.24])


def test_a_barely_seen_state_does_not_chase_noise():
    region = Region(np.diag([-0.01, -0.0101]), [0.01, 0.0101], [0, 0])
    model, random = Model(1.0, region, [1.0, 1.0]), np.random.default_rng(0)
    u = random.uniform(-1, 1, 600)
    y = simulate(model, u)
    assert np.abs(simulate(model, u, y[:20] + random.normal(0, 0.05, 20)) - y).max() < 0.1


@given(seeds)
def test_without_y0_a_model_rests(seed):
    model = random_model(seed, 0)
    assert np.ptp(simulate(model, np.zeros(10))) < 1e-9
    assert trajectory(model, [1.0])[0] == pytest.approx(resting_state(model))


def test_an_equilibrium_is_found_past_a_dead_zone():
    found = equilibrium(dead_zone(), output=2.0)
    assert (found.input, found.output, found.exact) == (pytest.approx(0.7), pytest.approx(2), True)


def test_an_integrator_has_no_standstill_under_drive():
    model = Model(1.0, Region([[0.0]], [1.0], [-0.25]), [1.0])
    assert not equilibrium(model, input=1.0).exact
    assert equilibrium(model, output=5.0).input == pytest.approx(0.25)


@given(seeds)
def test_slopes_are_derivatives(seed):
    model = random_model(seed, 2)
    point = np.random.default_rng(seed).normal(size=model.states + 1)
    change, slopes = linearise(model, point[:-1], point[-1])
    nudged = [linearise(model, p[:-1], p[-1])[0] for p in point + 1e-7 * np.eye(len(point))]
    np.testing.assert_allclose((np.array(nudged) - change).T / 1e-7, slopes, atol=1e-4)


@pytest.mark.parametrize(
    ("u", "y0", "message"),
    [
        ([0, np.nan], None, r"u\[1\] is not a finite"),
        (np.zeros((3, 2)), None, "one column"),
        (["a"], None, "sequence of numbers"),
        ([0], [1, 2], "y0 has 2 samples"),
        ([0, 0], [np.nan], "no measured output"),
    ],
)
def test_bad_arguments_are_named(u, y0, message):
    with pytest.raises(DataError, match=message):
        simulate(dead_zone(), u, y0)
