"""The plants that come with plantfit."""

from collections.abc import Callable, Sequence
from functools import partial
from math import atan, copysign, pi, sqrt

from plantfit.emulator.plant import Plant


def mass_spring_damper(m: float = 1, c: float = 1, k: float = 1, noise: float = 0.0005) -> Plant:
    """Kapucu and Baysec's analogue computer: m y'' + c y' + k y = u, one volt to a unit."""

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        return x[1], (u - c * x[1] - k * x[0]) / m

    step = 0.05 / max(sqrt(k / m), c / m)
    return Plant(derivative, (0.0, 0.0), step=step, noise=noise, rig="msd")


def rc_circuit(tau: float = 0.1, noise: float = 0.002) -> Plant:
    """A resistor into a capacitor: tau y' + y = u, in volts."""
    return Plant(lambda x, u: ((u - x[0]) / tau,), (0.0,), step=tau / 10, noise=noise, rig="rc")


def arm(drag: float = 0.5, friction: float = 24, inertia: float = 1) -> Plant:
    """Tebbens's rotating arm: angle in radians, |u| <= 1. `inertia` is relative to the paper's."""

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        v = x[1]
        losses = 3.7143 * v + drag * v * abs(v) + friction * 2 / pi * atan(100 * v)
        return v, (594.2797 * u - losses) / inertia

    return Plant(derivative, (0.0, 0.0), step=0.0005, rig="arm")


def geared_motor(
    gain: float = 2.0, tau: float = 0.08, dead_zone: float = 1.2, load: float = 0
) -> Plant:
    """A 12 V geared DC motor: output shaft angle in radians.

    Past the dead zone (volts), speed settles at `gain` rad/s a volt with the time constant `tau`.
    The winding adds a lag of 2 ms. `load` is a torque, as the volts that it takes to balance it.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        effective = copysign(max(abs(u) - dead_zone, 0.0), u)
        return x[1], (gain * (x[2] - load) - x[1]) / tau, (effective - x[2]) / 0.002

    return Plant(derivative, (0.0, 0.0, 0.0), step=0.002, rig="motor")


def heater(
    gain: float = 0.9,
    tau: float = 60,
    dead_time: float = 4,
    ambient: float = 22,
    noise: float = 0.03,
) -> Plant:
    """A heated block in degrees Celsius, rising `gain` degrees for each percent of power.

    The thermistor lags the block by 6 s. It cools only by losing heat to the room.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        return (x[1] - x[0]) / 6, (ambient + gain * max(u, 0.0) - x[1]) / tau

    initial = (ambient, ambient)
    return Plant(derivative, initial, step=1.0, dead_time=dead_time, noise=noise, rig="heater")


PLANTS: dict[str, Callable[..., Plant]] = {
    "arm": arm,
    "arm-linear": partial(arm, drag=0, friction=0),
    "arm-coulomb": partial(arm, drag=0),
    "arm-drag": partial(arm, friction=0),
    "heater": heater,
    "motor": geared_motor,
    "msd": mass_spring_damper,
    "rc": rc_circuit,
}
