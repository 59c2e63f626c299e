"""Models written by hand, for the tests of control."""

import numpy as np
from scipy import signal

from plantfit.models.model import Model, Region
from plantfit.models.tree import Split
from plantfit.records.record import Channel


def sampled(numerator, denominator, period, **options):
    """The continuous transfer function behind a zero-order hold."""
    a, b, c, d, _ = signal.cont2discrete(signal.tf2ss(numerator, denominator), period)
    region = Region(a - np.eye(len(a)), b[:, 0], np.zeros(len(a)))
    return Model(period, region, c[0], D=float(d[0, 0]), **options)


def plant_p(**options):
    """y[k] = 0.9 y[k-1] + 0.5 u[k-1]."""
    return Model(1.0, Region([[-0.1]], [0.5], [0.0]), [1.0], **{"input_range": (0, 1), **options})


def pieces(on, knots, region):
    """A balanced tree of hard splits, with `region(low, high)` between each two knots."""
    if len(knots) == 2:
        return region(*knots)
    half = len(knots) // 2
    sides = pieces(on, knots[: half + 1], region), pieces(on, knots[half:], region)
    return Split(on, knots[half], 0.0, *sides)


def mechanical(period, gain, damping, force):
    """Position and speed, with acceleration = gain u - damping v + force."""
    a, b, *_ = signal.cont2discrete(
        (np.array([[0, 1], [0, -damping]]), np.array([[0], [1]]), np.eye(2), 0), period
    )
    return Region(a - np.eye(2), b[:, 0] * gain, b[:, 0] * force)


def arm(inertia=1):
    def losses(v):
        return 3.7143 * v + 0.5 * v * abs(v) + 24 * 2 / np.pi * np.arctan(100 * v)

    def region(low, high):
        slope = (losses(high) - losses(low)) / (high - low)
        return mechanical(0.001, *np.array([594.2797, slope, slope * low - losses(low)]) / inertia)

    tree = pieces((0.0, 1.0, 0.0), [-16, -6, -0.4, -0.03, 0.03, 0.4, 6, 16], region)
    ranges = {"output_range": (-5, 5), "state_range": [[-5, 5], [-16, 16]]}
    return Model(0.001, tree, [1.0, 0.0], input_range=(-0.4, 0.4), **ranges)


def motor():
    """A dead zone of 1.2 V before an integrator and a lag."""

    def region(low, high):
        side = np.sign(low + high)
        return mechanical(0.005, 25 * abs(side), 12.5, -30 * side)

    tree = pieces((0.0, 0.0, 1.0), [-12, -1.2, 1.2, 12], region)
    ranges = {"output_range": (-10, 10), "state_range": [[-10, 10], [-22, 22]]}
    return Model(0.005, tree, [1.0, 0.0], input_range=(-12, 12), **ranges)


def heater():
    ranges = {"input_range": (0, 100), "output_range": (22, 80)}
    return sampled([0.9], np.polymul([60, 1], [6, 1]), 0.5, d=22.0, input_lag=8, **ranges)


def tanks():
    """Two tanks in a row, each draining by the root of its level."""

    def chord(low, high):
        slope = (high**0.5 - low**0.5) / (high - low)
        return slope, low**0.5 - slope * low

    def region(upper, lower):
        (a1, b1), (a2, b2) = chord(*upper), chord(*lower)
        a = np.array([[-a1, 0], [a1, -a2]])
        return Region(0.1 * a, [0.1, 0], [-0.1 * b1, 0.1 * (b1 - b2)])

    knots = [0, 1, 4, 10]
    tree = pieces(
        (1.0, 0.0, 0.0),
        knots,
        lambda *upper: pieces((0.0, 1.0, 0.0), knots, lambda *lower: region(upper, lower)),
    )
    ranges = {"output_range": (0, 9), "state_range": [[0, 10], [0, 10]]}
    return Model(1.0, tree, [0.0, 1.0], input_range=(0, 3), **ranges)


def two_heaters(bent=False):
    """Two coupled blocks, a late second heater and a fan. Bent, they lose more heat when hot."""
    A, B = np.array([[-0.03, 0.01], [0.01, -0.02]]), [[0.015, 0, -0.002], [0, 0.008, -0.001]]
    tree = cool = Region(A, B, -A @ [22, 22])
    if bent:
        hot = Region(A - np.diag([0.02, 0]), B, cool.b + np.array([0.02 * 45, 0]))
        tree = Split((1.0, 0.0, 0.0, 0.0, 0.0), 45.0, 4.0, cool, hot)
    return Model(
        1.0,
        tree,
        np.eye(2),
        input_lag=(0, 4, 1),
        input=[Channel("Q1", "%"), Channel("Q2", "%"), Channel("fan", "%", disturbance=True)],
        output=[Channel("T1", "degC"), Channel("T2", "degC")],
        input_range=(0, 100),
        output_range=(15, 90),
        state_range=[[15, 90]] * 2,
    )
