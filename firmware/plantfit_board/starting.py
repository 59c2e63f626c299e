"""What may be done only while no loop runs. It is unloaded after use."""

import json
from binascii import crc32

import machine

from plantfit_board import drivers, native, shared, store, watchdog
from plantfit_board.loop import SOFT_SLACK_US, Loop
from plantfit_board.station import Station
from plantfit_wire import faults, layout, messages

if False:
    from typing import Any, Callable


def power_up(station: Station, resume: bool) -> None:
    fired, paused = _watchdog_fired(), store.exists(store.PAUSE)
    store.remove(store.PAUSE)
    try:
        if store.exists(store.RIG):
            _open(station, store.read(store.RIG))
            _resume(station, fired, paused or not resume)
    except Exception as error:
        station.problem = repr(error)


def _watchdog_fired() -> bool:
    """Whether the last reset was that of a watchdog which plantfit had armed."""
    if drivers.ESP32:  # Some boards power up through a watchdog reset.
        if machine.RTC().memory() != watchdog.ESP32_ARMED_MARK:
            return False
        machine.RTC().memory(b"")
    if not hasattr(machine, "WDT") or machine.reset_cause() != machine.WDT_RESET:
        return False
    if not drivers.RP2:
        return True
    # machine.reset() also works through the watchdog here, but leaves no mark.
    marked = machine.mem32[watchdog.RP2_SCRATCH] == watchdog.RP2_ARMED_MARK
    machine.mem32[watchdog.RP2_SCRATCH] = 0
    return bool(marked)


def _resume(station: Station, fired: bool, paused: bool) -> None:
    if fired:
        store.write(store.FAULT, bytes([faults.WATCHDOG]))
    latched = store.read(store.FAULT)
    if latched:
        station.wired().stop(latched[0])
    elif store.exists(store.TABLE) and not paused:
        table = store.read(store.TABLE)
        if layout.description_of(table).get("plan", {}).get("standalone"):
            _start(station, table)


def _open(station: Station, content: bytearray) -> None:
    from plantfit_board.wiring import rewire

    loop = station.loop or Loop()
    rewire(loop, json.loads(bytes(content))["board"])
    station.loop, station.rig_crc, station.problem, station.plan = loop, crc32(content), "", {}


def do(station: Station, kind: int, payload: bytes, upload: bytearray) -> None:
    """Meet a request, which for STORE and START comes with its upload."""
    if kind == messages.START:
        _start(station, upload)
    elif kind == messages.STORE:
        if payload[0] == messages.RIG:
            _open(station, upload)
        elif not native.usable(layout.description_of(upload)):
            layout.describe(upload)
        store.write((store.RIG, store.TABLE)[payload[0]], upload)
    elif kind == messages.CLEAR:
        station.service()
        station.wired().guard.clear()
        store.remove(store.FAULT)
    else:
        station.wired().read_at_rest()
        shared.zero()


def _start(station: Station, table: bytearray) -> None:
    loop, description = station.wired(), station.described(table)
    loop.guard.require_clear()
    station.plan = {}
    start = prepared(loop, table, description)
    station.keep_description(table)
    if description["plan"]["standalone"]:
        station.watchdog.arm()
        station.standalone = True
    start()
    station.plan = description["plan"]


def prepared(loop: Loop, table: bytearray, description: "dict[str, Any]") -> "Callable[[], None]":
    """Does all that is slow or may be refused, and returns the function that starts the tick."""
    plan = description["plan"]
    loop.require_signals(table, description)
    _take_plan(loop, plan)
    loop.read_at_rest()
    if loop.rig["zero_at_start"]:
        shared.zero()
    if loop.guard.fault:
        raise ValueError("the sensor's driver raised an exception")
    loop.machine_code, code = loop.code_for(table, description)
    # Kept before it starts, so that any exception can still stop it.
    if loop.machine_code == "tick":
        from plantfit_board.drivers.alarm_rp2 import Alarm

        loop.timer = Alarm()
    else:
        from plantfit_board import tick

        loop.timer = tick.Ticker(loop)

    def start() -> None:
        for sensor in loop.sensors:
            sensor.begin(plan["period_us"])
        loop.renew()
        loop.guard.arm()
        shared.enable()
        loop.timer.start(table, code)

    return start


def _take_plan(loop: Loop, plan: "dict[str, Any]") -> None:
    period, channels, samples = plan["period_us"], plan["channels"], plan["samples"]
    slots = plan.get("slots") or messages.usual_slots(channels)
    wraps = not 0 < samples <= slots
    if period < 5 or not 2 <= channels <= 40 or (wraps and slots & (slots - 1)):
        raise ValueError("the table's plan is malformed")
    loop.stop()
    loop.guard.require_clear()
    loop.forget()
    sizes = (min(slots - first, shared.PAGE) for first in range(0, slots, shared.PAGE))
    shared.ring = [bytearray(4 * channels * size) for size in sizes]
    loop.channels, loop.slots = channels, slots
    loop.timer_us = period // messages.timer_ticks(period)
    # An alarm that is set for a time already past would never come.
    slack = loop.timer_us - 1 if drivers.HARD_TIMER else max(loop.timer_us, SOFT_SLACK_US)
    mask = slots - 1 if wraps else messages.COUNT_MASK
    last = samples or messages.COUNT_MASK + 1  # A count that is never reached
    shared.store(shared.S_TIMER_US, *messages.run_words(plan))
    shared.store(shared.S_FIRST, 1, 0, shared.MARGIN, shared.MARGIN, shared.MARGIN + slack)
    shared.store(shared.S_WAIT, 0, 0, 0, 0, mask, last, 0, 0)
