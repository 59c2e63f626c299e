"""A PID with a filter and a setpoint weight, and the forms of it that other libraries offer."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Gains:
    """Each `period`, with r the setpoint, y the reading and a = filter / (filter + period):

        I += ki period (r - y)
        D = a D - (1 - a) kd (y - last y) / period
        u = kp (setpoint_weight r - y) + I + D

    Times are in seconds. I stops while u is past a limit and the error would push it further.
    """

    kp: float
    ki: float
    kd: float
    filter: float
    setpoint_weight: float
    period: float


@dataclass(frozen=True)
class Form:
    """What an implementation leaves no choice about. None is free.

    With `clamps`, I is kept within the drive's limits in place of being stopped. `delay` is what
    the implementation adds to the model's, in seconds.
    """

    filter: float | None = None
    weights: tuple[float, ...] | None = None
    clamps: bool = False
    delay: float = 0.0


class RunningPid:
    """The law of `Gains` with a controller's ports. Writing "drive" starts it without a bump."""

    def __init__(self, gains: Gains, limits: tuple[float, float]) -> None:
        self._gains, self._limits = gains, limits
        self._ports = dict.fromkeys(
            ("setpoint", "measured", "drive", "reference", "prediction"), 0.0
        )
        self._last: float | None = None
        self._integral = self._derivative = 0.0

    def __getitem__(self, port: str) -> float:
        return self._ports[port]

    def __setitem__(self, port: str, value: float) -> None:
        self._ports[port] = value

    def step(self) -> int:
        gains, (low, high) = self._gains, self._limits
        r, y = self["setpoint"], self["measured"]
        if self._last is None:
            self._last = y
            self._integral = self["drive"] + gains.kp * (1 - gains.setpoint_weight) * y
        kept = gains.filter / (gains.filter + gains.period)
        slope, self._last = (y - self._last) / gains.period, y
        self._derivative = kept * self._derivative - (1 - kept) * gains.kd * slope
        more = gains.ki * gains.period * (r - y)
        u = gains.kp * (gains.setpoint_weight * r - y) + self._integral + more + self._derivative
        if not ((u > high and more > 0) or (u < low and more < 0)):
            self._integral += more
        self["drive"] = min(high, max(low, u))
        return 0
