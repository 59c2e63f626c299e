"""A relay, on for the level's share of each slow window."""

from time import ticks_add, ticks_diff, ticks_ms

from machine import Pin

from plantfit_board.drivers import FULL, Drive, pin

if False:
    from typing import Any

_SHORTEST_SHARE = 20  # No pulse or gap is shorter than the window over this.


class Relay(Drive):
    """Closes at most once a window. What a pulse too short to make would have given is carried.

    Level 0 opens it at the next `service`, and `off` at once, however short that leaves a pulse.
    """

    def __init__(self, config: "dict[str, Any]") -> None:
        self.safe = self._level = config["safe"]
        self._open_value = int(bool(config.get("invert")))
        self._closed = self.safe == FULL
        self._set_pin = pin(config["pin"], Pin.OUT, value=self._open_value ^ self._closed).value
        self._window = max(round(config["window"] * 1000), 1)
        self._shortest = self._window // _SHORTEST_SHARE
        self._seen = ticks_ms()
        self._started = ticks_add(self._seen, -self._window)
        self._held = self._shortest  # Milliseconds since it last moved, up to the shortest
        self._given = self._carried = 0

    def write(self, level: int) -> None:
        self._level = level

    def off(self) -> None:
        self._level = self.safe
        self._move(self.safe == FULL)

    def _move(self, closed: bool) -> None:
        self._set_pin(self._open_value ^ closed)
        if closed != self._closed:
            self._closed, self._held = closed, 0

    def service(self) -> None:
        level, now = self._level, ticks_ms()
        passed, self._seen = abs(ticks_diff(now, self._seen)), now
        self._held = min(self._held + passed, self._shortest)
        if self._closed:
            self._given += passed
        wanted = (level >> 4) * self._window // (FULL >> 4)
        age = abs(ticks_diff(now, self._started))
        may_move = self._held >= self._shortest
        if not level:
            self._carried = 0
            self._move(False)
        elif age >= self._window and (may_move or self._closed):
            self._start_window(now, wanted, age < 2 * self._window)
        elif self._given >= wanted + self._carried and may_move:
            self._move(self._closed and self._window - age < self._shortest)
        if self._level != level and self._level == self.safe:
            self.off()  # It came from an interrupt while this was deciding.

    def _start_window(self, now: int, wanted: int, follows_on: bool) -> None:
        owed = wanted + self._carried - self._given if follows_on else 0
        self._carried = max(-self._shortest, min(owed, self._shortest))
        self._started, self._given = now, 0
        if wanted + self._carried >= self._shortest:
            self._move(True)
