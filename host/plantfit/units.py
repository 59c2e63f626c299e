"""Times, frequencies and amounts as people type and read them."""

import re
from typing import Any

from plantfit.errors import PlantfitError

TIME_UNITS = {
    1.0: "s sec secs second seconds",
    1e-3: "ms msec millis millisecond milliseconds",
    1e-6: "us \u00b5s \u03bcs usec micros microsecond microseconds",
    1e-9: "ns nanos nanoseconds",
    60.0: "min mins minute minutes",
    3600.0: "h hr hour hours",
}
_SECONDS = {"": 1.0} | {name: size for size, names in TIME_UNITS.items() for name in names.split()}
_HERTZ = {"hz": 1.0, "khz": 1e3}
_QUANTITY = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(\S*)\s*")


def seconds(value: str | float) -> float:
    """A positive time, from a number of seconds, a time ("10ms") or a rate ("2kHz")."""
    number, unit = _split(value, "a time such as 10ms, 2s or 5min, or a rate such as 2kHz")
    return 1 / (number * _HERTZ[unit]) if unit in _HERTZ else _tidy(number * _SECONDS[unit])


def hertz(value: str | float) -> float:
    """A positive frequency, from a number of hertz, a rate ("2kHz") or a period ("10ms")."""
    number, unit = _split(value, "a frequency such as 0.5Hz or 2kHz")
    return (
        1 / (number * _SECONDS[unit]) if unit and unit in _SECONDS else number * _HERTZ.get(unit, 1)
    )


def words(name: str) -> list[str]:
    """ "MotorPWM_2 (%)" is motor, pwm."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.casefold())


def time_unit_named(text: str) -> float | None:
    """The seconds in the unit that a heading such as "time_ms" or "Time [s]" mentions."""
    return next((_SECONDS[word] for word in words(text)[::-1] if word in _SECONDS), None)


def time_text(time: float) -> str:
    """A time in seconds, written with the unit that suits it."""
    for least, unit in ((7200.0, "h"), (300.0, "min"), (1.0, "s"), (1e-3, "ms")):
        if abs(time) >= least:
            return f"{time / _SECONDS[unit]:.3g} {unit}"
    return f"{time * 1e6:.3g} us" if time else "0 s"


def amount(value: float | None, unit: str = "", digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}g} {unit}".rstrip()


def is_temperature(label: str) -> bool:
    """By a signal's name and unit, as in "block (degC)"."""
    return bool(
        re.search(r"temp|° ?[CF]|\bdeg ?[CF]|\([CFK]\)|celsius|fahrenheit|kelvin", label, re.I)
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def rows_text(rows: Any, noun: str = "row") -> str:
    """A few of the numbers, such as "rows 3, 17 and 12 more"."""
    shown = ", ".join(map(str, rows[:8]))
    more = f" and {len(rows) - 8} more" if len(rows) > 8 else ""
    return f"{noun}{'s' if len(rows) > 1 else ''} {shown}{more}"


def _split(value: str | float, wanted: str) -> tuple[float, str]:
    match = _QUANTITY.fullmatch(str(value).lower())
    if not match or match[2] not in _SECONDS | _HERTZ or not 0 < float(match[1]) < float("inf"):
        raise PlantfitError(f"Cannot read {value!r}: give {wanted}, above zero.")
    return float(match[1]), match[2]


def _tidy(number: float) -> float:
    """Drop the last-digit noise of a product, so that 83ms equals 0.083."""
    return float(f"{number:.15g}")
