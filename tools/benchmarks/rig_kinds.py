"""Rigs of the kinds that labs and workshops have, with parameters drawn from a seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import copysign, degrees, exp, log, pi, radians, sin, sqrt
from random import Random

from plantfit.emulator import plants
from plantfit.emulator.plant import Plant
from plantfit.rigs.rig import Rig, parse_rig

State = Sequence[float]


@dataclass(frozen=True)
class Task:
    """A rig, and setpoints to hold for `every` seconds each, within `band`.

    `make(load, inertia)` gives the plant under a share of its usual disturbance, and with its
    inertia multiplied. The plant's output is the truth or, for a speed, its derivative is.
    """

    make: Callable[[float, float], Plant]
    wiring: str
    setpoints: Sequence[float]
    every: float
    band: float
    pid: str = ""

    def rig(self, experiment: str | None = None) -> Rig:
        """By default with what its owner would know: the range of setpoints, and any rough PID."""
        known = f"range = [{min(self.setpoints)}, {max(self.setpoints)}]\n{self.pid}"
        return parse_rig(
            f"{self.wiring}\n[experiment]\n{known if experiment is None else experiment}"
        )


class Draw(Random):
    def near(self, low: float, high: float) -> float:
        """Even in the logarithm."""
        return exp(self.uniform(log(low), log(high)))

    def visits(self, low: float, high: float, small: float = 0.04) -> list[float]:
        """Large and small steps both ways, which take in both ends."""
        shares = [self.uniform(0.25, 0.5), 1, 1 - small, self.uniform(0.3, 0.6), 0, 0.45]
        return [round(low + share * (high - low), 4) for share in shares]


def wiring(
    period: float,
    sensor: tuple[float, float] | int,
    unit: str,
    drive: tuple[float, float],
    limits: str = "",
) -> str:
    """`sensor` is an ADC's span, or an encoder's counts a turn."""
    if isinstance(sensor, int):
        reads = f'kind = "encoder"\npin_a = 4\npin_b = 5\ncounts_per_turn = {sensor}'
    else:
        reads = f'kind = "adc"\npin = 27\ncalibration = [[0, {sensor[0]}], [3.3, {sensor[1]}]]'
    drives = 'kind = "bridge"\npin_a = 6\npin_b = 7' if drive[0] < 0 else 'kind = "pwm"\npin = 6'
    return (
        f'period = {period}\n[sensor]\n{reads}\nunit = "{unit}"\n'
        f"[drive]\n{drives}\nrange = {list(drive)}\n[limits]\n{limits}"
    )


def _heater(
    draw: Draw, top: float, tau: float, lag: float, period: float, dead_time: float, noise: float
) -> Task:
    """A block that convects and radiates, and whose losses a fan raises."""
    room, duty, radiant = draw.uniform(16, 27), draw.uniform(0.35, 0.58), draw.uniform(0.05, 0.3)
    fan, hot = draw.uniform(0.25, 0.6), (top + 273) ** 4 - (room + 273) ** 4

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            loss = (1 - radiant + fan * load) * (x[1] - room) / (top - room)
            loss += radiant * ((x[1] + 273) ** 4 - (room + 273) ** 4) / hot
            heating = (max(u, 0) / 100 / duty - loss) * (top - room) / (tau * inertia)
            return (x[1] - x[0]) / lag, heating

        return Plant(derivative, (room, room), step=period, dead_time=dead_time, noise=noise)

    limit = f"max = {top + max(8, 0.12 * (top - room)):.0f}"
    setpoints = draw.visits(room + 0.55 * (top - room), top, 0.1)
    every = round(1.6 * tau + 25 * (lag + dead_time), -1)
    text = wiring(period, (-20, 1.4 * top + 40), "degC", (0, 100), limit)
    return Task(make, text, setpoints, every, max(4 * noise, 0.003 * top))


def hot_end(draw: Draw) -> Task:
    top, tau, lag = draw.uniform(200, 280), draw.near(120, 300), draw.near(2, 7)
    return _heater(draw, top, tau, lag, 0.5, draw.uniform(0, 1), draw.near(0.04, 0.15))


def warm_plate(draw: Draw) -> Task:
    top, tau, lag = draw.uniform(50, 110), draw.near(90, 300), draw.near(6, 20)
    return _heater(draw, top, tau, lag, 1.0, draw.uniform(0, 6), draw.near(0.02, 0.1))


def _gearmotor(draw: Draw) -> tuple[Callable[[float, float], Plant], float]:
    """Stiction, and play in the gears before the encoder. Also gives the top speed, in rad/s."""
    gain, tau, share = draw.near(1, 3), draw.near(0.04, 0.15), draw.uniform(0.2, 0.45)
    sliding, sticking, play = draw.uniform(0.4, 1.1), draw.uniform(1.1, 1.6), draw.near(0.001, 0.01)

    def make(load: float, inertia: float) -> Plant:
        rotor, wheel = (1 - share) * tau / gain * inertia, share * tau / gain * inertia

        def derivative(x: State, u: float) -> State:
            twist = x[2] - x[0]
            pressed = twist - min(play, max(-play, twist))
            gear = wheel * 250 * (250 * pressed + 0.5 * (x[3] - x[1])) if pressed else 0.0
            torque = u - x[3] / gain - gear
            grip = sliding * (1 + (sticking - 1) * exp(-abs(x[3]) / 0.4))
            friction = min(grip, max(-grip, torque + rotor * x[3] / 0.0015))
            drag = min(0.08, max(-0.08, x[1]))
            return x[1], (gear - drag - 3 * load) / wheel, x[3], (torque - friction) / rotor

        return Plant(derivative, (0.0,) * 4, step=0.001)

    return make, 10 * gain


def motor_position(draw: Draw) -> Task:
    make, speed = _gearmotor(draw)
    text = wiring(0.005, draw.choice([1440, 2400, 4096]), "rad", (-12, 12))
    return Task(make, text, draw.visits(0, round(speed / 3), 0.02), 2, 0.025)


def motor_speed(draw: Draw) -> Task:
    make, speed = _gearmotor(draw)
    top = round(0.65 * speed * 30 / pi)
    text = wiring(0.01, draw.choice([2400, 4096]), "rpm", (-12, 12))
    return Task(make, text, draw.visits(-top / 3, top, 0.06), 1.5, max(3, 0.02 * top))


def belt(draw: Draw) -> Task:
    hertz, ratio, gain = draw.near(4, 16), draw.near(1, 4), draw.near(10, 30)
    friction, at_motor = draw.uniform(0.1, 0.35), draw.random() < 0.35

    def make(load: float, inertia: float) -> Plant:
        return plants.belt_drive(
            hertz / sqrt(inertia), ratio, gain / inertia, friction, 1.5 * load, at_motor
        )

    return Task(make, wiring(0.005, 4000, "rad", (-10, 10)), draw.visits(-1, 2), 4, 0.02)


def tanks(draw: Draw) -> Task:
    area, outlet, dead = draw.near(12, 30), draw.near(6, 10), draw.uniform(0.5, 2.5)
    top, noise = draw.uniform(14, 24), draw.near(0.02, 0.06)
    pump = outlet * sqrt(top) / (12 - dead) / draw.uniform(0.6, 0.8)

    def make(load: float, inertia: float) -> Plant:
        return plants.two_tanks(area * inertia, outlet, pump, dead, 0.18 * load, noise)

    text = wiring(0.5, (-2, 40), "cm", (0, 12), f"max = {1.35 * top:.0f}")
    return Task(make, text, draw.visits(3, top), round(24 * area / outlet * sqrt(top), -1), 0.25)


def aeropendulum(draw: Draw) -> Task:
    """A propeller lifts an arm that hangs at zero degrees."""
    rate, damping, lag = draw.near(4, 8), draw.uniform(0.05, 0.2), draw.near(0.04, 0.15)
    level, noise = draw.uniform(65, 85), draw.near(0.05, 0.15)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            torque = (x[2] / level) ** 2 - (1 + 0.12 * load) * sin(radians(x[0]))
            turning = degrees(rate**2 * torque) - 2 * damping * rate * x[1]
            return x[1], turning / inertia, (u - x[2]) / lag

        return Plant(derivative, (0.0,) * 3, step=0.01, noise=noise)

    text = wiring(0.01, (-100, 200), "deg", (0, 100), "max = 125")
    return Task(make, text, draw.visits(12, draw.uniform(50, 72), 0.08), 6, 0.7)


def beam(draw: Draw) -> Task:
    length, servo, rolling = draw.uniform(45, 80), draw.near(0.04, 0.12), draw.uniform(0.55, 0.72)
    level, noise, angle = draw.uniform(-0.2, 0.2), draw.near(0.02, 0.07), draw.choice([8, 12, 15])

    def make(load: float, inertia: float) -> Plant:
        return plants.ball_and_beam(length, servo, rolling / inertia, level + load, noise)

    end = length / 2
    text = wiring(0.02, (-45, 45), "cm", (-angle, angle), f"min = {1 - end}\nmax = {end - 1}")
    return Task(make, text, draw.visits(-0.6 * end, 0.6 * end), 6, 0.35)


def ball_in_tube(draw: Draw) -> Task:
    """It lies on the floor until the fan's wind can carry it."""
    height, wind, lift_off = draw.uniform(30, 60), draw.near(200, 400), draw.uniform(35, 65)
    lag, noise = draw.near(0.2, 0.6), draw.near(0.05, 0.15)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            past = x[2] / lift_off * (1 - 0.03 * load) - x[1] / wind
            rising = 981 * (copysign(past**2, past) - 1) / inertia
            return x[1], rising + plants.end_stops(x[0], x[1], 0, height, 130), (u - x[2]) / lag

        return Plant(derivative, (0.0,) * 3, step=0.005, noise=noise)

    text = wiring(0.025, (-4, height + 5), "cm", (0, 100), f"max = {height - 1}")
    return Task(make, text, draw.visits(0.2 * height, 0.75 * height), 10, 0.5)


def maglev(draw: Draw) -> Task:
    gap, hover, coil = draw.uniform(9, 15), draw.uniform(4.5, 6.5), draw.near(0.003, 0.012)
    noise = draw.near(0.002, 0.006)

    def make(load: float, inertia: float) -> Plant:
        return plants.maglev(gap, hover, coil, 0.08 * load, noise)

    kp, rate = -draw.uniform(1.7, 2.2) * hover / gap, sqrt(2 * 9810 / gap)
    pid = f"centre = {hover}\npid = {[kp, 4 * kp, kp * (1.4 * coil + 0.6 / rate)]}"
    text = wiring(0.001, (0, 1.6 * gap), "mm", (0, 12), f"min = {0.45 * gap}")
    return Task(make, text, draw.visits(0.82 * gap, 1.15 * gap), 1, 0.06, pid)


def buck(draw: Draw) -> Task:
    supply, ohms, rate = draw.uniform(9, 24), draw.near(6, 20), draw.near(700, 1600)
    impedance, winding = draw.near(1, 2.5), draw.uniform(0.1, 0.4)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            charging = (x[1] - x[0] * (1 + load) / ohms) * impedance * rate / inertia
            return charging, (supply * u / 100 - x[0] - winding * x[1]) * rate / impedance

        return Plant(derivative, (0.0, 0.0), step=1e-4, noise=0.0005 * supply)

    text = wiring(1e-4, (-1, 1.7 * supply), "V", (0, 100))
    return Task(make, text, draw.visits(0.12 * supply, 0.7 * supply), 0.04, 0.008 * supply)


KINDS: dict[str, Callable[[Draw], Task]] = {
    kind.__name__: kind
    for kind in (
        *(hot_end, warm_plate, motor_position, motor_speed, belt, tanks),
        *(aeropendulum, beam, ball_in_tube, maglev, buck),
    )
}
