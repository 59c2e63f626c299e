"""The hardware watchdog, which resets a board whose standalone loop has hung."""

import machine

from plantfit_board.drivers import ESP32, RP2, RP2040

_TIMEOUT_MS = 3000
_RP2_ENABLE = 1 << 30
RP2_ARMED_MARK = 0x6AB73121  # The SDK leaves this in scratch register 4 when it arms the watchdog.
_RP2_CONTROL = 0x40058000 if RP2040 else 0x400D8000
RP2_SCRATCH = _RP2_CONTROL + 0x1C
ESP32_ARMED_MARK = b"plantfit armed"  # In the RTC's memory, which outlasts a reset but not a cut

_latest: "machine.WDT | None" = None


def feed() -> None:
    """For slow work outside a loop, on a chip whose watchdog cannot be stopped."""
    if _latest:
        _latest.feed()


class Watchdog:
    """`marked` tells the next power-up that it was armed. That takes an ESP32's RTC memory."""

    def __init__(self, marked: bool = True) -> None:
        self._timer: machine.WDT | None = None
        self._marked = marked

    def arm(self) -> None:
        global _latest
        if ESP32 and self._marked:
            machine.RTC().memory(ESP32_ARMED_MARK)
        self._timer = _latest = machine.WDT(timeout=_TIMEOUT_MS)

    def feed(self) -> None:
        if self._timer:
            self._timer.feed()

    def release(self) -> bool:
        """Disarm it where the chip allows that. Returns whether it needs no more feeding."""
        if self._timer and RP2:
            machine.mem32[_RP2_CONTROL] &= ~_RP2_ENABLE
            machine.mem32[RP2_SCRATCH] = 0
            self._timer = None
        return self._timer is None
