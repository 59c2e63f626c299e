from dataclasses import replace

import numpy as np
import pytest

from arm_data import COUNT, counted, exact, free_run_error
from plantfit.emulator.plant import Plant
from plantfit.errors import PlantfitError
from plantfit.identify.segregation import segregate
from plantfit.models.boxes import boxes, format_boxes
from plantfit.models.boxes_text import parse_boxes
from plantfit.models.model import Model, Region
from plantfit.models.transfer import zero_order_hold
from plantfit.records.record import Record


def assert_is_the_linear_arm(model, tolerance):
    (box,) = boxes(model)
    assert (box.A[1, 1], box.B[1]) == pytest.approx((-3.7143, 594.2797), rel=tolerance)
    assert box.A[0] == pytest.approx([0, 1], abs=1e-6)


def speed_edges(model):
    return np.unique([box.bounds[1] for box in boxes(model)])


def test_least_squares_finds_the_linear_arm_from_exact_states():
    assert_is_the_linear_arm(segregate([exact(0, 0)], accuracy=2, states=["speed"]), 1e-6)


@pytest.mark.parametrize(("estimator", "tolerance"), [("ekf", 1e-3), ("ls", 1e-2)])
def test_the_linear_arm_from_counts(estimator, tolerance):
    assert_is_the_linear_arm(segregate([counted(exact(0, 0))], estimator), tolerance)


@pytest.mark.parametrize("estimator", ["ls", "ekf"])
def test_two_inputs(estimator):
    u = np.repeat(np.random.default_rng(0).uniform(-1, 1, (200, 2)), 25, axis=0)
    A, B = zero_order_hold(np.array([[0, 1], [-40, -4]]) / 500, np.array([[0, 0], [90, -30]]) / 500)
    y = Model(0.002, Region(A, B, [0, 0]), [1, 0]).simulate(u)
    model = segregate([Record(u, y.round(6), 0.002)], estimator, max_regions=1)
    for found in (model, parse_boxes(format_boxes(model))):
        (box,) = boxes(found)
        assert [*box.A[1], *box.B[1]] == pytest.approx([-40, -4, 90, -30], rel=0.02)
        assert found.input_ranges == pytest.approx(np.c_[u.min(axis=0), u.max(axis=0)], abs=0.01)


def test_the_filter_carries_its_parameters_across_fragments():
    record = counted(exact(0, 0))
    broken = replace(record, y=np.where(np.arange(len(record)) % 200 < 30, np.nan, record.y))
    assert_is_the_linear_arm(segregate([broken], "ekf"), 1e-3)


@pytest.mark.parametrize("estimator", ["ls", "ekf"])
def test_regions_narrow_toward_standstill_for_coulomb_friction(estimator):
    edges = speed_edges(segregate([exact(0, 24)], estimator, accuracy=2, states=["speed"]))
    widths, distances = np.diff(edges), np.abs(edges[1:] + edges[:-1]) / 2
    assert len(widths) >= 6
    assert widths[distances.argmin()] < widths[distances.argmax()] / 20


def test_regions_are_near_equal_for_drag():
    model = segregate([exact(0.5, 0)], accuracy=2, states=["speed"])
    widths = np.diff(speed_edges(model))
    assert len(widths) == len(model.regions) >= 4
    assert widths.max() < 2.01 * widths.min()
    assert all(region.error <= 2 for region in model.regions)


def test_the_filter_beats_least_squares_under_noise():
    noisy, fresh = counted(exact(), noise=2), exact(seed=2)
    by_filter, by_squares = (free_run_error(segregate([noisy], e), fresh) for e in ("ekf", "ls"))
    assert by_filter < by_squares


def test_a_limit_on_regions_is_kept_and_its_cost_named():
    model = segregate([exact()], accuracy=2, states=["speed"], max_regions=5)
    assert len(model.regions) == 5
    assert [finding.code for finding in model.evidence.findings] == ["accuracy-not-reached"]


def test_three_measured_states():
    A = np.array([[-1, 1, 0], [0, -2, 1], [-1, 0, -3.0]])
    u = np.repeat(np.random.default_rng(0).normal(size=100), 10)
    x = Plant(lambda x, u: A @ x + [0, 0, u], (0, 0, 0), step=0.01).states(u, 0.05)
    record = Record(u, 2 * x[:, 1] + 1, 0.05, extras=dict(zip("abc", x.T, strict=True)))
    model = segregate([record], states=["a", "b", "c"])
    np.testing.assert_allclose(boxes(model)[0].A, A, atol=1e-5)
    assert (*model.C, model.d) == pytest.approx((0, 2, 0, 1), abs=1e-9)


def test_the_filters_tuning_can_be_set():
    record = counted(exact(0, 24))
    assert len(segregate([record], "ekf").regions) > 1
    assert len(segregate([record], "ekf", Q=[0, 1e3], R=COUNT**2, P0=1e4).regions) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": ["sped"]}, "no state 'sped'. Choose from: y, speed"),
        ({"states": ["speed", "speed"]}, "Name each state once"),
        ({"accuracy": -1}, "above zero"),
        ({"Q": 1}, "tune the Kalman filter"),
        ({"estimator": "ekf", "P0": [1, 2, 3]}, "P0 is not a covariance of size 6"),
        ({"estimator": "ekf", "R": 0}, "R must be diagonal and above zero"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(PlantfitError, match=message):
        segregate([exact()], **options)
