"""Joins a table to a rig: the sensor's curve and the guards before it, the drive's scale after."""

from dataclasses import dataclass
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
    """

    samples: int = 0
    setpoint: float | None = None
    profile: Excitation | None = None
    dither: Excitation | None = None
    standalone: bool = False
    timed: bool = False
    stamp: int = 0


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
    description = {
        **table.description,
        "limits": rig.allowed(period),
        "plan": _board_plan(table, rig, plan, period),
        "linked_s": round(table.step_seconds + cost.seconds(front + back), 8),
    }
    return Table.assemble(assembler.words, code, description)


class _Around:
    """The rig's operations round a table's body."""

    def __init__(self, table: Table, rig: Rig, period: float) -> None:
        self._table, self._rig, self._program = table, rig, Program(period)
        # A controller must not go on with a reading that it cannot represent.
        beyond = {"measured": faults.LIMIT} if table.kind != "experiment" else {}
        self._ports = {
            name: Signal(name, slot.origin, slot.high, fault=beyond.get(name, 0))
            for name, slot in table.ports.items()
        }
        lowest = 0 if rig.motion == "level" else -(1 << rig.raw_bits - 1)
        self._raw = Signal("raw", lowest, lowest + (1 << rig.raw_bits) - 1)
        self._reading = Signal("reading", *rig.sensor_range(period), fault=faults.SENSOR)
        # The level plus a half, which the tick's shift then rounds
        top, safe = parts.TOP + rig.drive.zero_level, rig.drive.level(rig.drive.safe_value)
        self._level = Signal("level", 0, top + 0.5, safe + 0.5)

    def _taken(self) -> list[Operation]:
        operations = lowered(self._program.steps)
        self._program.steps.clear()
        return operations

    def taking_over(self) -> list[Operation]:
        """For the first tick: the drive that was being applied until now."""
        drive = self._rig.drive
        self._program.set({self._ports["drive"]: drive.value(-0.5) + drive.per_level * self._level})
        return self._taken()

    def sensing(self, plan: Plan) -> list[Operation]:
        program, ports = self._program, self._ports
        program.set(_sensor_rows(self._rig, self._raw, self._reading, program.period))
        modelled = self._table.description.get("guarded", False)
        # A heater must answer a test signal under any law that brings no guards of its own.
        tested = self._table.kind != "controller" or (self._rig.is_heater and not modelled)
        guards = Guards(program, self._rig, self._reading, ports["drive"])
        guards.add(modelled, plan.dither if tested else None)
        program.set({ports["measured"]: self._reading})
        if plan.profile:
            plan.profile.add_to(program, ports["setpoint"])
        if plan.dither:
            plan.dither.add_to(program, ports.get("dither", ports["drive"]))
        return self._taken()

    def driving(self) -> list[Operation]:
        drive, applied = self._rig.drive, self._ports["drive"]
        least, most = drive.limits
        if applied.low < least - drive.per_level or applied.high > most + drive.per_level:
            applied = self._program.let("limited drive", applied, drive.limits)
        self._program.set({self._level: (applied - drive.range[0]) / drive.per_level + 0.5})
        return self._taken()

    def assembler(self) -> Assembler:
        """One that knows where the table's ports and the rig's own signals lie."""
        header = self._table.words(0, 4 * self._table.description["signals"])
        counts = self._rig.motion != "level"  # An encoder's scale must hold over millions of them.
        assembler = Assembler(header, lambda target: counts and target is self._reading)
        for name, slot in self._table.ports.items():
            assembler.slots[self._ports[name]] = slot
        assembler.slots.pin(self._raw, Slot.of(self._raw, layout.RAW))
        step = 2.0**-layout.LEVEL_SHIFT
        assembler.slots.pin(
            self._level, Slot(layout.LEVEL, 0.0, step, int(self._level.high / step))
        )
        return assembler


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
    }


def _check(table: Table, rig: Rig, plan: Plan, period: float) -> None:
    ports = table.ports
    if not rig.siso:
        raise RigError(
            "This job is for one plain loop, but the rig has several channels or `keep`."
        )
    if abs(period / table.period - 1) > 0.01:
        raise RigError("The board counts whole microseconds. Record and fit at such a period.")
    if not 0 <= plan.samples <= messages.COUNT_MASK:
        raise RigError(f"A run of a set length has at most {messages.COUNT_MASK:,} samples.")
    if table.kind == "controller":
        for side, part in (("output", rig.sensor), ("input", rig.drive)):
            unit = table.description.get(side, ["", ""])[1]
            if unit and part.unit and unit.lower() != part.unit.lower():
                raise RigError(
                    f"The controller has its {side} in {unit}, but the rig has {part.unit}. "
                    "Use the rig that the data was recorded on."
                )
    low, high = rig.drive.limits
    slack = 1e-4 * (high - low)
    if table.kind == "controller" and not (
        low - slack <= ports["drive"].origin and ports["drive"].high <= high + slack
    ):
        raise RigError(
            f"The controller drives from {ports['drive'].origin:.4g} to {ports['drive'].high:.4g}, "
            f"but the rig allows {low:g} to {high:g}. Design it with --limits {low:g} {high:g}."
        )
    if plan.dither and table.kind != "controller":
        _require_within("The signal", plan.dither.span, (low, high), "the rig's drive limits")
    if plan.profile or plan.setpoint is not None:
        wanted = plan.profile.span if plan.profile else (plan.setpoint or 0.0,) * 2
        check_setpoints(table, rig, wanted)
    least, most = rig.allowed(period)
    if max(least, ports["measured"].origin) >= min(most, ports["measured"].high):
        raise RigError("The table expects readings that the rig's limits exclude. Check the units.")


def check_setpoints(table: Table, rig: Rig, span: tuple[float, float]) -> None:
    slot = table.ports.get("setpoint")
    if slot is None:
        raise RigError(f"A {table.kind} table takes no setpoint. Make a controller with `design`.")
    _require_within("The setpoint", span, rig.allowed(table.period), "the rig's limits")
    reach = "the controller's reach; design it again with --setpoints, or with wider --limits"
    _require_within("The setpoint", span, (slot.origin, slot.high), reach)


def _require_within(
    what: str, span: tuple[float, float], limits: tuple[float, float], whose: str
) -> None:
    slack = 1e-5 * (limits[1] - limits[0])
    if not (limits[0] - slack <= span[0] and span[1] <= limits[1] + slack):
        asked = f"{span[0]:g}" if span[0] == span[1] else f"{span[0]:g} to {span[1]:g}"
        raise RigError(f"{what}, {asked}, is outside {limits[0]:.4g} to {limits[1]:.4g}: {whose}.")
