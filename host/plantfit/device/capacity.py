"""Whether a board can hold a table's period."""

from collections.abc import Mapping
from typing import Any

from plantfit.errors import RigError
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.table import Table
from plantfit.units import time_text

# Seconds on an RP2040 at 125 MHz. Other chips are taken to need as many cycles.
_REFERENCE_HZ = 125e6
_TICK = 17e-6
_DRIVER_CALL = 6e-6
_LOGGED_WORD = 0.15e-6
_STREAMED_WORD = 4.5e-6
_USABLE = 0.97
SOFT_TIMER_PERIOD = 0.01
_BITS_A_WORD = 40  # On a UART, with start and stop bits
_UART_USABLE = 0.9  # Frames have heads, and the board reads requests between them.


def tick_seconds(identity: Mapping[str, Any], rig: Rig, linked: Table) -> float:
    """The predicted worst-case cost of the whole tick on that board."""
    conversions = getattr(rig.sensor, "oversample", 1)
    by_register = "RP2040" in identity["machine"] or identity["platform"] == "emulator"
    calls = conversions * (conversions > 1 or not by_register)
    calls += len(rig.drive.pins) * (
        not by_register or not isinstance(rig.drive, parts.Pwm | parts.Bridge)
    )
    logging = _LOGGED_WORD * linked.description["plan"]["channels"]
    return float(
        linked.description["linked_s"] + _TICK + _DRIVER_CALL * calls + logging
    ) * _slowness(identity)


def shortest_period(identity: Mapping[str, Any], rig: Rig, linked: Table) -> float:
    streaming = _STREAMED_WORD * linked.description["plan"]["channels"] * _slowness(identity)
    computing = (tick_seconds(identity, rig, linked) + streaming) / _USABLE
    least = max(computing, _sending_seconds(identity, linked))
    return float(least if identity["hard_timer"] else max(least, SOFT_TIMER_PERIOD))


def require_time(identity: Mapping[str, Any], rig: Rig, linked: Table) -> None:
    least = shortest_period(identity, rig, linked)
    if linked.period < least == _sending_seconds(identity, linked):
        raise RigError(
            f"This board's serial link, at {identity['baud']:,} baud, carries a sample of this run "
            f"every {time_text(least)} at best, not every {time_text(linked.period)}. Use a longer "
            "period, or a board with native USB; a controller can also run with --detach."
        )
    if linked.period < least:
        raise RigError(
            f"This board needs a period of at least {time_text(least)} for this table, not "
            f"{time_text(linked.period)}. Use a longer period, or a model with fewer regions."
        )


def _sending_seconds(identity: Mapping[str, Any], linked: Table) -> float:
    """How long a sample occupies a UART. USB is quicker than any tick."""
    plan, baud = linked.description["plan"], identity.get("baud")
    if not baud or plan["standalone"]:
        return 0.0
    return float(_BITS_A_WORD * plan["channels"] / baud / _UART_USABLE)


def _slowness(identity: Mapping[str, Any]) -> float:
    return float(_REFERENCE_HZ / (identity["clock_hz"] or _REFERENCE_HZ))
