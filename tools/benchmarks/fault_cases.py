"""Seeded faults and honest disturbances for a controlled rig, run on its linked table.

The table is the one that a board gets, on the board's kernel, between the emulator's converters.
Only the serial link and the timer are left out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs
from rig_kinds import Draw, Task

from plantfit.arrays import Floats
from plantfit.control.controller import Controller
from plantfit.emulator.plant import Plant
from plantfit.emulator.wiring import Wiring
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.tables.checked import compile_table
from plantfit.tables.compiler import compile_program
from plantfit.tables.linking import Plan, link
from plantfit.tables.native.host import stepper
from plantfit.tables.table import Table
from plantfit.viper import Memory
from plantfit_wire import faults, layout

MOMENTS = ("warm-up", "rest", "mid-move")
ANALOGUE_FAULTS = ("stuck", "constant", "loose", "halved", "dead", "reversed", "ringing")
ENCODER_FAULTS = ("stuck", "channel", "dead", "reversed", "ringing")
DISTURBANCES = ("load", "door", "sag", "slow sag", "inertia", "coarse", "load and sag")


@dataclass(frozen=True)
class Subject:
    task: Task
    rig: Rig
    controller: Controller

    @cached_property
    def table(self) -> Table:
        return link(compile_table(self.controller), self.rig, Plan())

    @cached_property
    def unguarded(self) -> Table:
        """What other rules are judged on: the same law, which nothing stops."""
        careless = replace_limits(self.rig, response_time=1e9)
        return link(compile_program(self.controller.program()), careless, Plan())

    @property
    def faults(self) -> Sequence[str]:
        return ANALOGUE_FAULTS if self.rig.motion == "level" else ENCODER_FAULTS


def replace_limits(rig: Rig, **changes: float) -> Rig:
    return structs.replace(rig, limits=structs.replace(rig.limits, **changes))


@dataclass(frozen=True)
class Trace:
    """One row a tick. `peak` is the highest that any of the plant's states got."""

    period: float
    setpoint: Floats
    reading: Floats
    truth: Floats
    drive: Floats
    fault: str | None
    peak: float

    @property
    def end(self) -> float:
        return len(self.truth) * self.period


@dataclass
class Conditions:
    """What a case may change from tick to tick."""

    load: float = 0.0
    inertia: float = 1.0
    supply: float = 1.0
    broken: str | None = None
    grain: float = 0.0
    later: float = 0.0  # Added dead time


Course = Callable[[float], Conditions]


def simulate(
    subject: Subject, table: Table, setpoints: Sequence[float], course: Course, seed: int
) -> Trace:
    """After a fault the plant is left to itself for a while, since stored heat still counts."""
    rig, task, period, ports = subject.rig, subject.task, table.period, table.ports
    memory = Memory(table.content)
    words, run = memoryview(memory)[: table.size // 4 * 4].cast("i"), stepper(memory)
    now = course(0.0)
    wiring = Wiring(_plant(task, now), rig, seed)
    sensor, drive, hold = rig.sensor, rig.drive, round(task.every / period)
    rows, fault, peak, last, before = [], 0, -math.inf, 0, wiring.output(0.0)
    raw = 0
    for tick in range(hold * len(setpoints)):
        time = tick * period
        if (later := course(time)) != now:
            now, wiring.motion.plant = later, _plant(task, later)
        wiring.broken = "stuck" if now.broken == "constant" else now.broken
        truth = wiring.output(time)
        peak = max(peak, *wiring.motion.state)
        if isinstance(sensor, parts.Encoder):
            count, step = wiring.read_encoder(sensor.pins, time), round(now.grain) or 1
            count = count // step * step
            if sensor.measures_speed:
                count, last = count - last, count
                truth, before = (truth - before) / period * 30 / math.pi, truth
            raw = count + (1 << rig.raw_bits - 1)
        elif isinstance(sensor, parts.ModuleSensor):
            raise TypeError("A user's module cannot be simulated here.")
        elif now.grain:
            value = round((truth + wiring.noise()) / now.grain) * now.grain
            volts = min(parts.ADC_VOLTS, max(0.0, sensor.volts(value)))
            raw = round(volts / parts.ADC_VOLTS * parts.TOP) * sensor.oversample
        elif now.broken != "constant":
            raw = sum(wiring.read_adc(sensor.pin, time) for _ in range(sensor.oversample))
        words[layout.RAW] = raw << 30 - rig.raw_bits
        words[layout.SETPOINT] = ports["setpoint"].word(setpoints[tick // hold])
        if fault := run():
            break
        applied = drive.value(words[layout.LEVEL] >> layout.LEVEL_SHIFT)
        sign = {"dead": 0, "reversed": -1}.get(now.broken or "", 1)
        wiring.motion.drive(applied * sign * now.supply)
        reading = ports["measured"].value(words[layout.MEASURED])
        rows.append((setpoints[tick // hold], reading, truth, applied))
    if fault and rig.is_heater:
        wiring.motion.drive(drive.safe_value)
        for tick in range(len(rows), len(rows) + 60):
            wiring.output(tick * period)
            peak = max(peak, *wiring.motion.state)
    wanted, readings, truths, drives = np.reshape(rows, (-1, 4)).T
    return Trace(
        period, wanted, readings, truths, drives, faults.NAMES[fault] if fault else None, peak
    )


def _plant(task: Task, now: Conditions) -> Plant:
    plant = task.make(now.load, now.inertia)
    return replace(plant, dead_time=plant.dead_time + now.later)


def faulty_case(
    subject: Subject, fault: str, moment: str, seed: int
) -> tuple[list[float], Course, float]:
    """The setpoints, the course of events, and when the fault begins."""
    draw, task, controller = Draw(f"{fault} {moment} {seed}"), subject.task, subject.controller
    first, second = draw.sample(sorted(set(task.setpoints)), 2)
    moving = draw.uniform(0.05, 0.4) * controller.specification.settling
    onset = {
        "warm-up": moving * (seed % 3 > 0),
        "rest": draw.uniform(0.9, 1.1) * task.every,
        "mid-move": task.every + moving,
    }[moment]
    broken = Conditions(broken=fault)
    if fault == "ringing":
        margins = [each.delay for each in controller.margins if each and each.delay]
        broken = Conditions(later=draw.uniform(1.5, 3) * max(margins))
    # A fault at rest may take long to matter, and the next step always shows it.
    setpoints = {
        "warm-up": [first] * 4,
        "rest": [first] * 5 + [second] * 2,
        "mid-move": [first] + [second] * 3,
    }
    return setpoints[moment], lambda time: broken if time > onset else Conditions(), onset


def healthy_case(subject: Subject, disturbance: str, seed: int) -> tuple[list[float], Course]:
    draw, task, rig = Draw(f"{disturbance} {seed}"), subject.task, subject.rig
    setpoints = draw.sample(list(task.setpoints), 3)
    setpoints.append(setpoints[-1])
    onset, every = draw.uniform(0, 3.2) * task.every, task.every
    load, lasting = draw.uniform(0.6, 1.1), draw.uniform(0.05, 0.2) * every
    # A heater's power goes by the square of its supply.
    supply = 0.64 if rig.is_heater and seed % 2 else 0.8
    grain: float = draw.choice([2, 4, 8])
    if rig.motion == "level":
        grain = draw.choice([0.25, 0.5, 1]) if rig.is_heater else 4 * grain * rig.resolution(1)

    def course(time: float) -> Conditions:
        begun = time >= onset
        match disturbance:
            case "load":
                return Conditions(load=load * (begun and time < onset + 1.5 * every))
            case "door":
                return Conditions(load=1.7 * load * (begun and time < onset + lasting))
            case "sag":
                return Conditions(supply=supply if begun else 1)
            case "slow sag":
                share = min(1, max(0, round(time / every - 2.5, 3) / 1.5))
                return Conditions(supply=1 - (1 - supply) * share)
            case "inertia":
                return Conditions(inertia=2)
            case "coarse":
                return Conditions(grain=grain)
        return Conditions(load=load * begun, supply=0.8 if time >= onset / 2 else 1)

    return setpoints, course


def klipper_trip(trace: Trace, gain_time: float) -> float:
    """When Klipper's default heater check would stop this trace, or infinity.

    Once a second: while warming, the reading must gain 2 degrees in each `gain_time`. After that
    it may fall short of the setpoint, less 5 degrees, by 120 degree-seconds in all.
    """
    shortfall, warming, fresh, goal, deadline, last = 0.0, False, False, 0.0, 0.0, math.nan
    stride = max(1, round(1 / trace.period))
    for tick in range(0, len(trace.reading), stride):
        time, reading, target = tick * trace.period, trace.reading[tick], trace.setpoint[tick]
        changed, last = target != last, target
        if reading >= target - 5:
            warming = fresh = False
            shortfall *= reading > target + 5
            continue
        shortfall += target - 5 - reading
        if warming and reading >= goal:
            shortfall, fresh, goal, deadline = 0.0, False, reading + 2, time + gain_time
        elif warming:
            warming = time < deadline
            goal = min(goal, reading + 2) if fresh else goal
        elif changed:
            warming, fresh, goal, deadline = True, True, reading + 2, time + gain_time
        elif shortfall >= 120:
            return time
    return math.inf
