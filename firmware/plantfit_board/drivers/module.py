"""A sensor or a drive that is a function in the user's own module.

Such a function may allocate and use a bus, which an interrupt may not. So the main loop calls it,
and the tick only trades an integer with it.
"""

from time import ticks_diff, ticks_ms

from plantfit_board.drivers import FULL, Drive, Sensor

if False:
    from typing import Any

_AHEAD_MS = 25  # A reading is due this long before its tick, since the main loop comes every 10 ms.
_AT_REST_MS = 1000


def _function(config: "dict[str, Any]") -> "Any":
    module, name = config["module"], config["function"]
    try:
        return getattr(__import__(module, None, None, (name,)), name)
    except Exception as error:
        reason = repr(error) + "; copy the module to the board with mpremote"
        raise ValueError("cannot load " + module + "." + name + ": " + reason) from None


class ModuleSensor(Sensor):
    """Gives 0, which no valid reading is, once more than `missed` in a row have not come."""

    def __init__(self, config: "dict[str, Any]") -> None:
        self._function, self._most_missed = _function(config), config["missed"]
        self._low, self._per_unit, self._top = config["low"], config["per_unit"], config["top"]
        self._raw = self._missed = self._cost = self._period = 0
        self._fresh = self._wanted = False
        self._asked = self._given_at = self._read_at = ticks_ms()
        self._ask()

    def _ask(self) -> None:
        self._asked, self._wanted = ticks_ms(), False
        try:
            value = self._function()
            if value == value and value is not None:
                self._raw = int(min(max((value - self._low) * self._per_unit + 0.5, 0), self._top))
                self._fresh, self._given_at = True, self._asked
        except Exception:  # A bus that does not answer is a missed reading.
            pass
        self._cost = ticks_diff(ticks_ms(), self._asked)

    def begin(self, period_us: int) -> None:
        self._period, self._missed, self._fresh = period_us // 1000, 0, False
        oldest = (self._most_missed + 1) * (self._period + _AT_REST_MS)
        if not 0 <= ticks_diff(ticks_ms(), self._given_at) <= oldest:
            self._raw = 0
        self._ask()

    def read(self) -> int:
        self._missed = 0 if self._fresh else min(self._missed, self._most_missed) + 1
        self._fresh, self._wanted, self._read_at = False, True, ticks_ms()
        return self._raw if self._missed <= self._most_missed else 0

    def poll(self) -> None:
        """One call a period, timed to be as fresh as can be at the tick.

        It is also called at rest, so that a part that gives its last conversion has a recent one.
        """
        now = ticks_ms()
        left = self._period - ticks_diff(now, self._read_at)
        due = self._wanted and self._period and left <= self._cost + _AHEAD_MS
        if due or not 0 <= ticks_diff(now, self._asked) < self._period + _AT_REST_MS:
            self._ask()


class ModuleDrive(Drive):
    """`write` raises once more than `missed` levels in a row have not been passed on."""

    def __init__(self, config: "dict[str, Any]") -> None:
        self._function, self._most_missed = _function(config), config["missed"]
        self._low, high = config["range"]
        self._span = high - self._low
        self._lost = OSError("the drive's function has failed")
        self.safe = self._level = config["safe"]
        self._waiting = 0
        try:
            self._function(self._low + self._span * self.safe / FULL)
        except Exception as error:
            raise ValueError("the drive's function raised " + repr(error)) from None

    def write(self, level: int) -> None:
        if self._waiting > self._most_missed:
            raise self._lost
        self._level = level
        self._waiting += 1

    def off(self) -> None:
        self._level, self._waiting = self.safe, 1

    def poll(self) -> None:
        if self._waiting:
            level = self._level
            try:
                self._function(self._low + self._span * level / FULL)
            except Exception:  # It is tried again at each call, the safe level for ever.
                return
            self._waiting = 0
            if self._level != level:  # The tick came in between.
                self._waiting = 1

    def close(self) -> None:
        self.off()
        for _ in range(self._most_missed + 1):
            self.poll()
