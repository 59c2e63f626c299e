"""Further kinds of rig, to try `tune` on what it was not developed with."""

from collections.abc import Callable
from math import copysign, sin, sqrt, tanh

from rig_kinds import Draw, State, Task, wiring

from plantfit.emulator.plant import Plant


def peltier(draw: Draw) -> Task:
    """It pumps heat either way, and its own resistance always warms."""
    tau, lag, noise = draw.near(40, 120), draw.near(3, 8), draw.near(0.01, 0.05)
    pumping, joule = draw.uniform(7, 10), draw.uniform(0.4, 0.7)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            balance = 22 + 4 * load + pumping * u + joule * u * u - x[1]
            return (x[1] - x[0]) / lag, balance / (tau * inertia)

        return Plant(derivative, (22.0, 22.0), step=0.5, noise=noise)

    text = wiring(0.5, (-30, 110), "degC", (-4, 4), "max = 65")
    return Task(make, text, draw.visits(10, 48), round(3 * tau + 15 * lag, -1), 0.25)


def lamp(draw: Draw) -> Task:
    """A light-dependent resistor: more light gives a lower reading, and ever less so."""
    lag, knee, noise = draw.near(0.02, 0.08), draw.near(15, 40), draw.near(0.001, 0.004)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            return (
                (3.1 / (1 + ((max(u, 0) + 2 * load + 0.5) / knee) ** 0.8) - x[0]) / lag / inertia,
            )

        return Plant(derivative, (3.1 / (1 + (0.5 / knee) ** 0.8),), step=0.002, noise=noise)

    return Task(make, wiring(0.002, (0, 3.3), "V", (0, 100)), draw.visits(1.3, 2.3), 0.8, 0.015)


def pipe_flow(draw: Draw) -> Task:
    """A valve that opens ever faster, and a meter a long way down the pipe."""
    lag, dead_time, noise = draw.near(0.5, 2), draw.near(0.7, 3), draw.near(0.02, 0.08)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            flow = 30 * (max(x[1], 0) / 100) ** 1.5 * (1 - 0.1 * load)
            return (flow - x[0]) / (lag * inertia), (u - x[1]) / 0.4

        return Plant(derivative, (0.0, 0.0), step=0.1, dead_time=dead_time, noise=noise)

    text = wiring(0.1, (-2, 40), "l/min", (0, 100))
    return Task(make, text, draw.visits(6, 20), round(20 * (lag + dead_time)), 0.25)


def robot_joint(draw: Draw) -> Task:
    """A motor lifts a link against gravity, from hanging to past level."""
    gain, tau, weight = draw.near(1.5, 3), draw.near(0.08, 0.25), draw.uniform(2, 5)
    friction = draw.uniform(0.2, 0.6)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            torque = u - weight * (1 + 0.3 * load) * sin(x[0]) - friction * tanh(x[1] / 0.05)
            return x[1], (gain * torque - x[1]) / (tau * inertia)

        return Plant(derivative, (0.0, 0.0), step=0.0025)

    text = wiring(0.005, 4096, "rad", (-12, 12), "min = -1.2\nmax = 2.9")
    return Task(make, text, draw.visits(0.1, 2.0), 2, 0.015)


def inverted_pendulum(draw: Draw) -> Task:
    """A torque holds it near upright. It starts a little off, and falls."""
    rate, torque, noise = draw.near(3, 7), draw.near(2, 4), draw.near(0.0003, 0.001)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            turning = rate**2 * (sin(x[0]) + x[2] / torque + 0.03 * load) - 0.2 * x[1]
            return x[1], turning / inertia, (u - x[2]) / 0.01

        return Plant(derivative, (0.01, 0.0, 0.0), step=0.005, noise=noise)

    pid = f"centre = 0\npid = {[3 * torque, 2 * torque, 2 * torque / rate]}"
    text = wiring(0.005, (-1.5, 1.5), "rad", (-5, 5), "min = -0.8\nmax = 0.8")
    return Task(make, text, draw.visits(-0.25, 0.25), 3, 0.006, pid)


def boost(draw: Draw) -> Task:
    """Averaged. Its voltage first dips when the duty rises, and its gain grows with the duty."""
    ohms, henry, farad = draw.near(20, 50), draw.near(2e-3, 5e-3), draw.near(3e-4, 8e-4)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            off = 1 - 0.007 * u
            charging = (off * x[1] - x[0] * (1 + 0.4 * load) / ohms) / (farad * inertia)
            return charging, (5 - off * x[0] - 0.5 * x[1]) / henry

        volts = 5 / (1 + 0.5 / ohms)
        return Plant(derivative, (volts, volts / ohms), step=2e-4, noise=0.005)

    text = wiring(2e-4, (0, 20), "V", (0, 100), "max = 14")
    return Task(make, text, draw.visits(6, 10), 0.2, 0.06)


def fan(draw: Draw) -> Task:
    """Its drag goes by the square of its speed, and it stands still under a fifth of the drive."""
    tau, noise = draw.near(0.6, 2), draw.near(3, 12)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            drag = (1 + 0.2 * load) * copysign((x[0] / 3000) ** 2, x[0]) + 0.1 * x[0] / 3000
            return (3000 * (max(u - 20, 0) / 80 - drag) / (tau * inertia),)

        return Plant(derivative, (0.0,), step=0.02, dead_time=0.04, noise=noise)

    return Task(make, wiring(0.02, (-100, 4000), "1/min", (0, 100)), draw.visits(1000, 2300), 8, 25)


def water_bath(draw: Draw) -> Task:
    """Slow, with a long dead time, and a sensor that has steps but no noise."""
    tau, dead_time = draw.near(900, 2000), draw.near(10, 30)

    def make(load: float, inertia: float) -> Plant:
        def derivative(x: State, u: float) -> State:
            loss = (1 + 0.25 * load) * (x[1] - 20) * sqrt(sqrt(max(x[1] - 19, 1) / 40))
            return (x[1] - x[0]) / 15, (1.3 * u - loss) / (tau * inertia)

        return Plant(derivative, (20.0, 20.0), step=5, dead_time=dead_time)

    text = wiring(5, (-55, 200), "degC", (0, 100), "max = 80")
    return Task(make, text, draw.visits(50, 65), round(1.2 * tau, -2), 0.15)


OTHER_KINDS: dict[str, Callable[[Draw], Task]] = {
    kind.__name__: kind
    for kind in (peltier, lamp, pipe_flow, robot_joint, inverted_pendulum, boost, fan, water_bath)
}
