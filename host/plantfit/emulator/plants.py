"""The plants that come with plantfit."""

from collections.abc import Callable, Sequence
from functools import partial
from math import atan, copysign, pi, radians, sin, sqrt, tanh
from operator import itemgetter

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


def two_tanks(
    area: float = 20,
    outlet: float = 8,
    pump: float = 4.5,
    dead_zone: float = 1.5,
    leak: float = 0,
    noise: float = 0.03,
) -> Plant:
    """A pump fills one tank, which drains into another. The output is the lower level, in cm.

    Each has `area` cm2 and passes `outlet` cm3/s at a level of 1 cm. Past its dead zone the pump
    gives `pump` cm3/s a volt. `leak` widens the lower outlet by that share.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        lower, upper = (outlet * sqrt(max(level, 0.0)) for level in x)
        return (upper - (1 + leak) * lower) / area, (pump * max(u - dead_zone, 0.0) - upper) / area

    return Plant(derivative, (0.0, 0.0), step=area / outlet / 8, noise=noise, rig="tanks")


def ball_and_beam(
    length: float = 60,
    servo: float = 0.08,
    rolling: float = 0.7,
    tilt: float = 0,
    noise: float = 0.04,
) -> Plant:
    """A ball's place in cm from the middle of a beam with a stop at each end.

    A servo with the time constant `servo` sets the beam's angle in degrees, off level by `tilt`.
    `rolling` is the ball's share of a sliding one's acceleration.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        place, speed, angle = x
        pull = 981 * rolling * sin(radians(angle + tilt)) - 0.05 * speed
        return (
            speed,
            pull + end_stops(place, speed, -length / 2, length / 2, 60),
            (u - angle) / servo,
        )

    return Plant(derivative, (0.0, 0.0, 0.0), step=0.005, noise=noise, rig="beam")


def maglev(
    gap: float = 12, hover: float = 5, coil: float = 0.006, weight: float = 0, noise: float = 0.004
) -> Plant:
    """A steel ball under an electromagnet: the gap in mm. It is unstable, and starts on a post.

    `hover` volts hold it at `gap`, and the post is a third further down. `coil` is the winding's
    time constant, and `weight` an added share of the ball's.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        place, speed, volts = x
        lift = (volts / hover * gap / max(place, gap / 5)) ** 2
        stops = end_stops(place, speed, gap / 3, gap * 4 / 3, 1200)
        return speed, 9810 * (1 + weight - lift) + stops, (u - volts) / coil

    return Plant(derivative, (gap * 4 / 3, 0.0, 0.0), step=1 / 3000, noise=noise, rig="maglev")


def belt_drive(
    resonance: float = 9,
    ratio: float = 2,
    gain: float = 15,
    friction: float = 0.3,
    load: float = 0,
    at_motor: float = 0,
) -> Plant:
    """A motor turns a load through a belt that rings at `resonance` Hz. Angles are in radians.

    The load has `ratio` times the motor's inertia, and a volt speeds both up by `gain` rad/s2.
    `friction` and `load` are torques, as volts. The encoder is on the load unless `at_motor` is 1.
    """
    motor, wheel = 1 / gain / (1 + ratio), ratio / gain / (1 + ratio)
    rate = 2 * pi * resonance
    stiffness = rate**2 * motor * wheel / (motor + wheel)

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        angle, speed, motor_angle, motor_speed = x
        belt = stiffness * (motor_angle - angle + 0.06 / rate * (motor_speed - speed))
        torque = u - 0.1 * motor_speed - friction * tanh(motor_speed / 0.15)
        return speed, (belt - 0.03 * speed - load) / wheel, motor_speed, (torque - belt) / motor

    output = itemgetter(2 if at_motor else 0)
    return Plant(derivative, (0.0,) * 4, output, step=min(0.00125, 0.2 / rate), rig="belt")


def end_stops(place: float, speed: float, low: float, high: float, rate: float) -> float:
    """The acceleration from a damped spring of `rate` rad/s beyond each end."""
    beyond = place - min(high, max(low, place))
    return -rate * (rate * beyond + 1.5 * speed) if beyond else 0.0


PLANTS: dict[str, Callable[..., Plant]] = {
    "arm": arm,
    "arm-linear": partial(arm, drag=0, friction=0),
    "arm-coulomb": partial(arm, drag=0),
    "arm-drag": partial(arm, friction=0),
    "beam": ball_and_beam,
    "belt": belt_drive,
    "heater": heater,
    "maglev": maglev,
    "motor": geared_motor,
    "msd": mass_spring_damper,
    "rc": rc_circuit,
    "tanks": two_tanks,
}
