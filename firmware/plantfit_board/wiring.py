"""Opens a rig's drivers, and describes them to the tick. It is unloaded after use."""

from plantfit_board import shared
from plantfit_board.drivers import RP2040
from plantfit_board.drivers.opening import open_drives, open_sensors
from plantfit_board.loop import Loop
from plantfit_wire import layout

if False:
    from typing import Any

_RP2040_MICROSECONDS = 0x40054028
_STORES = 15  # Words of a drive's `stores`


def rewire(loop: Loop, rig: "dict[str, Any]") -> None:
    """A driver whose settings stay is left alone. If the new rig fails, the old one stands."""
    old = loop.rig
    loop.stop()
    try:
        _open(loop, rig, old or rig)
    except Exception:
        if old:
            _open(loop, old, rig)
        else:
            loop.close()
        raise
    loop.rig = rig
    loop.forget()
    if not old or _configs(rig, "sensor") != _configs(old, "sensor"):
        shared.zero()


def _configs(rig: "dict[str, Any]", side: str) -> "list[dict[str, Any]]":
    """A rig of one loop is its own list of sensors and of drives."""
    return [part[side] for part in rig.get(side + "s", [rig])]


def _open(loop: Loop, rig: "dict[str, Any]", before: "dict[str, Any]") -> None:
    sensors, drives = _configs(rig, "sensor"), _configs(rig, "drive")
    if len(sensors) > layout.LEVELS - layout.RAWS or len(drives) > layout.LOGGED - layout.LEVELS:
        raise ValueError("the rig has too many channels")
    # Both are closed first, since a pin may pass from one to the other.
    if sensors != _configs(before, "sensor"):
        loop.release(loop.sensors)
    if drives != _configs(before, "drive"):
        loop.release(loop.drives)
    if not loop.drives:
        open_drives(drives, loop.drives)
    if not loop.sensors:
        shared.fill(shared.S_T_COUNT, 0)  # An encoder that is opened counts from 0.
        open_sensors(sensors, loop.sensors)
    loop.encoders = [at for at, config in enumerate(sensors) if config["kind"] == "encoder"]
    for index, sensor in enumerate(loop.sensors):
        track = shared.S_TRACKS + shared.S_T_WORDS * index
        shared.store(track + shared.S_T_REGISTER, sensor.register)
    words = _words(loop, rig)
    shared.state = bytearray(shared.state[: 4 * shared.S_CLOCK] + bytes(4 * len(words)))
    shared.store(shared.S_CLOCK, *words)


def _words(loop: Loop, rig: "dict[str, Any]") -> "list[int]":
    """Those of the tick's state from its clock on."""
    words = [_RP2040_MICROSECONDS if RP2040 else 0, len(loop.sensors), len(loop.drives)]
    if "sensors" in rig:
        words += layout.RAWS, layout.LEVELS, layout.LOGGED, layout.LOGGED
    else:
        words += layout.RAW, layout.LEVEL, layout.MEASURED, layout.FIRST_FREE
    for index, part in enumerate(rig.get("sensors", [rig])):
        sensor = loop.sensors[index]
        words += sensor.register != 0, sensor.shift, sensor.conversions, sensor.command
        words += part["counting"], part["raw_shift"]
    for index, part in enumerate(rig.get("drives", [rig])):
        words += loop.drives[index].top, part["zero_level"]
        words += loop.drives[index].stores or [0] * _STORES
    return words
