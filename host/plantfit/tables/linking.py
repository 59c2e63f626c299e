"""Joins a table to a rig: the sensor's curve and the guards before it, the drive's scale after."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from plantfit.blocks import cost
from plantfit.blocks.affine import Signal
from plantfit.blocks.curves import Curve
from plantfit.blocks.excitations import Excitation
from plantfit.blocks.lowering import Operation, lowered
from plantfit.blocks.program import Program
from plantfit.errors import RigError
from plantfit.rigs import parts
from plantfit.rigs.guards import Guards
from plantfit.rigs.rig import Rig
from plantfit.tables.assembler import Assembler
from plantfit.tables.channel_ports import columns, port, require_same_channels
from plantfit.tables.compiler import compile_program
from plantfit.tables.scaling import Slot
from plantfit.tables.table import Table
from plantfit.units import time_text
from plantfit_wire import faults, layout, messages

_LONGEST_PERIOD = 3600.0


@dataclass(frozen=True)
class Plan:
    """What a run does besides its table. With no `samples` it goes on until it is stopped.

    `dither` is added to a controller's drive, or is the drive where there is no controller. `timed`
    makes the board measure each tick's cost. `stamp` tells this table's samples from another's.
    With several channels, `setpoints` go by their outputs' names and `signals` by their ports'.
    """

    samples: int = 0
    setpoint: float | None = None
    profile: Excitation | None = None
    dither: Excitation | None = None
    standalone: bool = False
    timed: bool = False
    stamp: int = 0
    setpoints: Mapping[str, float] = field(default_factory=dict)
    signals: Mapping[str, Excitation] = field(default_factory=dict)

    @property
    def excited(self) -> bool:
        return bool(self.dither) or any(n.startswith(("signal ", "dither ")) for n in self.signals)


def board_period(period: float) -> float:
    """The nearest period that a board's timer can make."""
    if not 5e-6 <= period <= _LONGEST_PERIOD:
        raise RigError(f"A period of {time_text(period)} is not between 5 us and an hour.")
    ticks = messages.timer_ticks(round(period * 1e6))
    return round(period * 1e6 / ticks) * ticks / 1e6


def open_loop(rig: Rig, period: float) -> Table:
    """A table that does nothing, for an experiment to drive."""
    program = Program(period)
    program.port("measured", *rig.sensor_range(period))
    program.port("drive", *rig.drive.limits)
    return compile_program(program, "experiment")


def link(table: Table, rig: Rig, plan: Plan) -> Table:
    """A table that is linked already gets a fresh link."""
    period = board_period(table.period)
    _check(table, rig, plan, period)
    around = _Around(table, rig, period)
    once, front, back = around.taking_over(), around.sensing(plan), around.driving()
    assembler = around.assembler()
    before = [*assembler.code(once), layout.ENTER, *assembler.code(front)]
    code = before, table.words(*table.description["body"]), assembler.code(back)
    assembler.words[layout.STAMP] = plan.stamp
    if plan.setpoint is not None:
        assembler.words[layout.SETPOINT] = table.ports["setpoint"].word(plan.setpoint)
    for name, value in plan.setpoints.items():
        slot = table.ports[f"setpoint {name}"]
        assembler.words[slot.place] = slot.word(value)
    limits = {loop.sensor.name: loop.allowed(period) for loop in rig.loops}
    description = {
        **table.description,
        "limits": limits[rig.sensor.name] if rig.siso else limits,
        "plan": _board_plan(table, rig, plan, period),
        "linked_s": round(table.step_seconds + cost.seconds(front + back), 8),
        "linked_machine_s": round(
            table.machine_seconds + cost.seconds(front + back, cost.MACHINE), 9
        ),
    }
    return Table.assemble(assembler.words, code, description)


class _Around:
    """The rig's operations round a table's body."""

    def __init__(self, table: Table, rig: Rig, period: float) -> None:
        self._table, self._rig, self._program = table, rig, Program(period)
        # A controller must not go on with a reading that it cannot represent.
        beyond = {"measured": faults.LIMIT} if table.kind != "experiment" else {}
        self._ports = {
            name: Signal(name, slot.origin, slot.high, fault=beyond.get(name.split(" ")[0], 0))
            for name, slot in table.ports.items()
        }
        self._loops = rig.loops
        self._raws = [_raw(loop) for loop in self._loops]
        self._readings = [
            Signal("reading", *loop.sensor_range(period), fault=faults.SENSOR)
            for loop in self._loops
        ]
        # The level plus a half, which the tick's shift then rounds
        self._levels = [
            Signal("level", 0, parts.TOP + d.zero_level + 0.5, d.level(d.safe_value) + 0.5)
            for d in rig.drives
        ]

    def _port(self, kind: str, name: str) -> Signal:
        return self._ports[port(self._rig, kind, name)]

    def _taken(self) -> list[Operation]:
        operations = lowered(self._program.steps)
        self._program.steps.clear()
        return operations

    def taking_over(self) -> list[Operation]:
        """For the first tick: the drives that were being applied until now."""
        for drive, level in zip(self._rig.drives, self._levels, strict=True):
            applied = drive.value(-0.5) + drive.per_level * level
            self._program.set({self._port("drive", drive.name): applied})
        return self._taken()

    def sensing(self, plan: Plan) -> list[Operation]:
        program, ports, about = self._program, self._ports, self._table.description
        modelled = about.get("guarded", False)
        for loop, raw, reading in zip(self._loops, self._raws, self._readings, strict=True):
            program.set(_sensor_rows(loop, raw, reading, program.period))
            guards = Guards(program, loop, reading, self._port("drive", loop.drive.name))
            # A heater must answer a test signal under any law that brings no guards of its own.
            tested = self._table.kind != "controller" or (loop.is_heater and not modelled)
            signal = plan.dither or plan.signals.get(f"signal {loop.drive.name}")
            driven = self._rig.siso or loop.sensor.name in about["outputs"]
            alone, fed_back = len(self._rig.recorded[0]) == 1, self._table.kind == "controller"
            guards.add(modelled, signal if tested else None, driven, alone, fed_back)
            program.set({self._port("measured", loop.sensor.name): reading})
        if plan.profile:
            plan.profile.add_to(program, ports["setpoint"])
        if plan.dither:
            plan.dither.add_to(program, ports.get("dither", ports["drive"]))
        for name, played in plan.signals.items():
            played.add_to(program, ports[name])
        return self._taken()

    def driving(self) -> list[Operation]:
        for drive, level in zip(self._rig.drives, self._levels, strict=True):
            applied, (least, most) = self._port("drive", drive.name), drive.limits
            if applied.low < least - drive.per_level or applied.high > most + drive.per_level:
                applied = self._program.let("limited drive", applied, drive.limits)
            self._program.set({level: (applied - drive.range[0]) / drive.per_level + 0.5})
        return self._taken()

    def assembler(self) -> Assembler:
        """One that knows where the table's ports and the rig's own signals lie."""
        header = self._table.words(0, 4 * self._table.description["signals"])
        # An encoder's scale must hold over millions of counts.
        pairs = zip(self._readings, self._loops, strict=True)
        counted = {reading for reading, loop in pairs if loop.motion != "level"}
        assembler = Assembler(header, counted.__contains__)
        for name, slot in self._table.ports.items():
            assembler.slots[self._ports[name]] = slot
        raws, levels = (
            (layout.RAW, layout.LEVEL) if self._rig.siso else (layout.RAWS, layout.LEVELS)
        )
        for place, raw in enumerate(self._raws, raws):
            assembler.slots.pin(raw, Slot.of(raw, place))
        step = 2.0**-layout.LEVEL_SHIFT
        for place, level in enumerate(self._levels, levels):
            assembler.slots.pin(level, Slot(place, 0.0, step, int(level.high / step)))
        return assembler


def _raw(loop: Rig) -> Signal:
    lowest = 0 if loop.motion == "level" else -(1 << loop.raw_bits - 1)
    return Signal("raw", lowest, lowest + (1 << loop.raw_bits) - 1)


def without_autostart(table: Table) -> Table:
    words, code, description = table.parts()
    description["plan"] = description["plan"] | {"standalone": False}
    return Table.assemble(words, code, description)


def _sensor_rows(rig: Rig, raw: Signal, reading: Signal, period: float) -> Any:
    sensor = rig.sensor
    if isinstance(sensor, parts.Encoder):
        return {reading: raw * sensor.per_count(period)}
    per_volt = sensor.oversample * parts.TOP / parts.ADC_VOLTS
    volts, values = zip(*sensor.curve(), strict=True)
    curve = Curve(tuple(each * per_volt for each in volts), values)
    return curve.tree(raw, lambda line, _: {reading: line})


def _board_plan(table: Table, rig: Rig, plan: Plan, period: float) -> dict[str, Any]:
    last = layout.DITHER if plan.dither else layout.PREDICTION
    logged = columns(table, rig, plan.excited)
    several = {"channels": len(logged), "columns": logged, "setpoints": dict(plan.setpoints)}
    return {
        "rig": rig.checksum,
        "period_us": round(period * 1e6),
        "samples": plan.samples,
        "channels": (layout.DRIVE if table.kind == "experiment" else last) - layout.MEASURED + 1,
        "standalone": plan.standalone,
        "timed": int(plan.timed),
        "stamp": plan.stamp,
        "setpoint": plan.setpoint,
        "service_often": period < 0.001 or rig.has(parts.SERVICED),
        "excited": plan.excited,
        **({} if rig.siso else several),
    }


def _check(table: Table, rig: Rig, plan: Plan, period: float) -> None:
    require_same_channels(table, rig)
    if abs(period / table.period - 1) > 0.01:
        raise RigError("The board counts whole microseconds. Record and fit at such a period.")
    if not 0 <= plan.samples <= messages.COUNT_MASK:
        raise RigError(f"A run of a set length has at most {messages.COUNT_MASK:,} samples.")
    if table.kind == "controller":
        _check_controller(table, rig)
    elif plan.dither:
        _require_within("The signal", plan.dither.span, rig.drive.limits, "the rig's drive limits")
    if plan.profile or plan.setpoint is not None:
        wanted = plan.profile.span if plan.profile else (plan.setpoint or 0.0,) * 2
        check_setpoints(table, rig, wanted)
    for loop in rig.loops:
        name, (least, most) = loop.sensor.name, loop.allowed(period)
        if played := plan.signals.get(f"setpoint {name}"):
            check_setpoints(table, rig, played.span, name)
        if name in plan.setpoints:
            check_setpoints(table, rig, (plan.setpoints[name],) * 2, name)
        measured = table.ports[port(rig, "measured", name)]
        if max(least, measured.origin) >= min(most, measured.high):
            raise RigError(
                "The table expects readings that the rig's limits exclude. Check the units."
            )


def _check_controller(table: Table, rig: Rig) -> None:
    about = table.description
    for side, part in [("output", s) for s in rig.sensors] + [("input", d) for d in rig.drives]:
        unit = about.get(side, ["", ""])[1] if rig.siso else about["units"][part.name]
        if unit and part.unit and unit.lower() != part.unit.lower():
            raise RigError(
                f"The controller has its {side} in {unit}, but the rig has {part.unit}. "
                "Use the rig that the data was recorded on."
            )
    for drive in rig.drives:
        slot, (low, high) = table.ports[port(rig, "drive", drive.name)], drive.limits
        slack = 1e-4 * (high - low)
        if not (low - slack <= slot.origin and slot.high <= high + slack):
            raise RigError(
                f"The controller drives from {slot.origin:.4g} to {slot.high:.4g}, but the rig "
                f"allows {low:g} to {high:g}. Design it with --limits {low:g} {high:g}."
            )


def check_setpoints(table: Table, rig: Rig, span: tuple[float, float], name: str = "") -> None:
    """`name` is the output's, in a rig of several channels."""
    slot = table.ports.get(port(rig, "setpoint", name))
    if slot is None:
        raise RigError(f"A {table.kind} table takes no setpoint. Make a controller with `design`.")
    loop = next(loop for loop in rig.loops if rig.siso or loop.sensor.name == name)
    what = "The setpoint" + f" of {name}" * bool(name)
    _require_within(what, span, loop.allowed(table.period), "the rig's limits")
    reach = "the controller's reach; design it again with --setpoints, or with wider --limits"
    _require_within(what, span, (slot.origin, slot.high), reach)


def _require_within(
    what: str, span: tuple[float, float], limits: tuple[float, float], whose: str
) -> None:
    slack = 1e-5 * (limits[1] - limits[0])
    if not (limits[0] - slack <= span[0] and span[1] <= limits[1] + slack):
        asked = f"{span[0]:g}" if span[0] == span[1] else f"{span[0]:g} to {span[1]:g}"
        raise RigError(f"{what}, {asked}, is outside {limits[0]:.4g} to {limits[1]:.4g}: {whose}.")
