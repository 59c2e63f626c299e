"""The plants with several sensors or drives that come with plantfit."""

from collections.abc import Callable, Sequence
from functools import partial
from math import cos, sin, sqrt, tanh
from operator import itemgetter

from plantfit.emulator.plant import Plant

_KELVIN = 273.15
_STEFAN_BOLTZMANN = 5.67e-8
_GRAVITY = 9.81


def two_heaters(coupling: float = 1, ambient: float = 22, noise: float = 0.03) -> Plant:
    """The TCLab: two transistors of 1 W and 0.75 W on one board, in degrees Celsius.

    Each loses heat to the room and to the other, and its sensor lags by 15 s. `coupling` scales the
    heat that passes between them.
    """

    def flow(area: float, warmer: float, cooler: float) -> float:
        radiated = 0.9 * _STEFAN_BOLTZMANN * ((warmer + _KELVIN) ** 4 - (cooler + _KELVIN) ** 4)
        return area * (10 * (warmer - cooler) + radiated)

    def derivative(x: Sequence[float], u: Sequence[float]) -> Sequence[float]:
        across = flow(coupling * 4e-4, x[2], x[3])
        first = 0.01 * u[0] - flow(1e-3, x[2], ambient) - across
        second = 0.0075 * u[1] - flow(1e-3, x[3], ambient) + across
        return (x[2] - x[0]) / 15, (x[3] - x[1]) / 15, first / 2, second / 2

    start = (ambient,) * 4
    return Plant(derivative, start, itemgetter(0, 1), step=2, noise=noise, rig="two-heaters")


def hot_end(every: float = 70, ambient: float = 22, noise: float = 0.05) -> Plant:
    """A printer's 40 W hot end in degrees Celsius, and its part fan's speed in percent.

    The fan is not the board's to drive: it takes a new speed `every` so many seconds, and spins up
    in 1.5 s. At full speed it adds 60% to the block's losses. The thermistor lags by 3 s.
    """
    speeds = 0, 100, 30, 80, 0, 60, 100, 10

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        sensor, fan, block, clock = x
        losses = 0.07 * (1 + 0.006 * fan) * (block - ambient)
        wanted = speeds[int(clock / every) % len(speeds)]
        return (block - sensor) / 3, (wanted - fan) / 1.5, (0.4 * u - losses) / 10, 1.0

    start = ambient, 0.0, ambient, 0.0
    return Plant(derivative, start, itemgetter(0, 1), step=0.5, noise=(noise, 0.3), rig="hot-end")


def four_tanks(split_1: float = 0.7, split_2: float = 0.6, noise: float = 0.01) -> Plant:
    """Johansson's quadruple tank: the two lower levels in cm, from two pumps' volts.

    Each pump sends the share `split` to its own lower tank, and the rest to the tank above the
    other one. Where the splits add up to less than one, the plant is non-minimum-phase.
    """
    areas, outlets = (28, 32, 28, 32), (0.071, 0.057, 0.071, 0.057)

    def derivative(x: Sequence[float], u: Sequence[float]) -> Sequence[float]:
        out = [a * sqrt(200 * _GRAVITY * max(h, 0.0)) for a, h in zip(outlets, x, strict=True)]
        one, two = 3.33 * u[0], 3.35 * u[1]
        into = (
            split_1 * one + out[2],
            split_2 * two + out[3],
            (1 - split_2) * two,
            (1 - split_1) * one,
        )
        return [(into[i] - out[i]) / areas[i] for i in range(4)]

    return Plant(derivative, (0.0,) * 4, itemgetter(0, 1), step=1, noise=noise, rig="four-tanks")


def motor_with_current(
    inertia: float = 3e-4, friction: float = 0.005, load: float = 0, noise: float = 0.03
) -> Plant:
    """A 12 V motor that would draw 83 A at stall: its angle in radians, and its current in amperes.

    `friction` and `load` are in N m, and `inertia` in kg m2. The winding lags by 1.5 ms.
    """
    ohms, constant = 0.144, 0.03

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        _, current, speed = x
        torque = constant * current - friction * tanh(speed / 0.5) - 1e-5 * speed - load
        return speed, ((u - constant * speed) / ohms - current) / 0.0015, torque / inertia

    start = (0.0,) * 3
    return Plant(derivative, start, itemgetter(0, 1), 0.001, noise=(0, noise), rig="motor-current")


def cart_and_pendulum(
    length: float = 0.3, bob: float = 0.1, lean: float = 0.15, friction: float = 0
) -> Plant:
    """A belt's pulley of 20 mm radius, and a pendulum's angle from upright, both in radians.

    A volt pushes the 0.5 kg cart with 1 N. The `bob` (kg) is `length` metres up, and its angle is
    positive the way that a positive drive goes. It starts upright. Left alone, it comes to lie on
    a prop at `lean`, on either side. `friction` is the cart's dry friction, in N.
    """

    def derivative(x: Sequence[float], u: float) -> Sequence[float]:
        _, angle, speed, turning = x
        beyond = angle - min(lean, max(-lean, angle))
        prop = -150 * (150 * beyond + 1.5 * turning) if beyond else 0.0
        falling = _GRAVITY * sin(angle) / length - 0.05 * turning + prop
        force = u - 2 * speed - friction * tanh(speed / 0.002)
        force += bob * length * (turning**2 * sin(angle) - falling * cos(angle))
        pushed = force / (0.5 + bob * sin(angle) ** 2)
        return speed, turning, pushed, falling - pushed * cos(angle) / length

    def output(x: Sequence[float]) -> Sequence[float]:
        return x[0] / 0.02, x[1]

    return Plant(derivative, (0.0,) * 4, output, step=0.001 if friction else 0.005, rig="pendulum")


COUPLED_PLANTS: dict[str, Callable[..., Plant]] = {
    "two-heaters": two_heaters,
    "hot-end": hot_end,
    "four-tanks": four_tanks,
    "four-tanks-crossed": partial(four_tanks, split_1=0.43, split_2=0.34),
    "motor-current": motor_with_current,
    "pendulum": cart_and_pendulum,
}
