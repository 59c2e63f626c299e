"""Stand-ins for MicroPython's `machine` and `time`, on a virtual clock."""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from plantfit.emulator.wiring import Wiring

_TICKS = 1 << 30
POWER_ON, WATCHDOG, SOFT = 1, 3, 5


class Reset(BaseException):
    """Unwinds the firmware. Nothing that it does on the way out reaches a pin or the flash."""


class Chip:
    """The microcontroller, from one reset to the next. Code takes no time; only waiting does."""

    def __init__(self, wiring: Wiring, now_us: int, ticks_start: int, cause: int) -> None:
        self.wiring = wiring
        self.now_us = now_us
        self.cause = cause
        self.next_cause: int | None = None  # Set once the chip has been reset
        self.timers: list[Any] = []
        self.scheduled: list[tuple[Callable[[Any], object], Any]] = []
        self.watchdog_due: float = math.inf
        self._ticks_offset = ticks_start - now_us

    def reset(self, cause: int = SOFT) -> None:
        self.next_cause = self.next_cause or cause
        raise Reset

    def require_power(self) -> None:
        if self.next_cause:
            raise Reset

    def pass_time(self, until_us: int) -> None:
        """Run the timers' callbacks that fall due, in order."""
        timers = self.timers
        while timers:
            timer = timers[0] if len(timers) == 1 else min(timers, key=lambda each: each.due)
            if timer.due > until_us or timer.due > self.watchdog_due:
                break
            self.now_us = max(self.now_us, timer.due)
            timer.due += timer.period
            timer.callback(timer)
            while self.scheduled:
                function, argument = self.scheduled.pop(0)
                function(argument)
        self.now_us = max(self.now_us, int(min(until_us, self.watchdog_due)))
        if self.now_us >= self.watchdog_due:
            self.reset(WATCHDOG)

    def time_module(self, sleep_us: Callable[[int], object]) -> SimpleNamespace:
        return SimpleNamespace(
            ticks_us=lambda: (self.now_us + self._ticks_offset) % _TICKS,
            ticks_ms=lambda: (self.now_us + self._ticks_offset) // 1000 % _TICKS,
            ticks_add=lambda ticks, change: (ticks + change) % _TICKS,
            ticks_diff=lambda new, old: (new - old + _TICKS // 2) % _TICKS - _TICKS // 2,
            sleep_us=sleep_us,
            sleep_ms=lambda milliseconds: sleep_us(1000 * milliseconds),
        )

    def machine_module(self) -> SimpleNamespace:
        def bound(kind: type) -> type:
            return type(kind.__name__, (kind,), {"chip": self})

        return SimpleNamespace(
            **{kind.__name__: bound(kind) for kind in (Pin, ADC, PWM, DAC, Encoder, Timer, WDT)},
            freq=lambda: 125_000_000,
            reset=self.reset,
            reset_cause=lambda: self.cause,
            WDT_RESET=WATCHDOG,
        )


class _Peripheral:
    chip: Chip

    def __init__(self, pin: Any) -> None:
        self.id = getattr(pin, "id", pin)

    @property
    def _seconds(self) -> float:
        return self.chip.now_us / 1e6

    def _put(self, duty: float) -> None:
        self.chip.require_power()
        self.chip.wiring.set_pin(self.id, duty, self._seconds)

    def deinit(self) -> None:
        pass


class Pin(_Peripheral):
    IN, OUT, PULL_UP = 0, 1, 1

    def __init__(self, pin: Any, *settings: Any, **named: Any) -> None:
        super().__init__(pin)
        self.init(*settings, **named)

    def init(self, mode: int = -1, pull: int | None = None, *, value: int | None = None) -> None:
        if value is not None:
            self.value(value)

    def value(self, level: int) -> None:
        self._put(float(bool(level)))

    __call__ = value


class ADC(_Peripheral):
    def read_u16(self) -> int:
        return self.chip.wiring.read_adc(self.id, self._seconds)


class PWM(_Peripheral):
    def __init__(self, pin: Any, *, freq: int, duty_u16: int = 0, invert: bool = False) -> None:
        super().__init__(pin)
        self._frequency, self._invert = freq, invert
        self.duty_u16(duty_u16)

    def duty_u16(self, duty: int) -> None:
        self.chip.require_power()
        share = 1 - duty / 65535 if self._invert else duty / 65535
        self.chip.wiring.set_pwm(self.id, share, self._frequency, self._seconds)


class DAC(_Peripheral):
    def write(self, code: int) -> None:
        self._put(code / 4095)


class Encoder(_Peripheral):
    def __init__(self, unit: int, phase_a: Pin, phase_b: Pin, *, phases: int = 1) -> None:
        self._pins, self._divisor, self._zero = [phase_a.id, phase_b.id], 4 // phases, 0
        self.value(0)

    def value(self, new: int | None = None) -> int:
        count = (
            self.chip.wiring.read_encoder(self._pins, self._seconds) // self._divisor - self._zero
        )
        if new is not None:
            self._zero += count - new
        return count


class Timer(_Peripheral):
    PERIODIC = 1

    def __init__(self, unit: int = -1, **settings: Any) -> None:
        if settings:
            self.init(**settings)

    def init(
        self, *, period: int, callback: Any, tick_hz: int = 1000, mode: int = 1, hard: bool = False
    ) -> None:
        self.deinit()
        self.period, self.callback = period * 1_000_000 // tick_hz, callback
        self.due = self.chip.now_us + self.period
        self.chip.timers.append(self)

    def deinit(self) -> None:
        if self in self.chip.timers:
            self.chip.timers.remove(self)


class WDT(_Peripheral):
    def __init__(self, timeout: int) -> None:
        self._timeout_us = 1000 * timeout
        self.feed()

    def feed(self) -> None:
        self.chip.watchdog_due = self.chip.now_us + self._timeout_us
