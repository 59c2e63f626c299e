"""The law as a program: observe, regulate, hold the bounds, and move the models on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Affine, Expression, Signal, affine, dot
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import Program, switch
from plantfit.control.multivariable.gains import Motion, observed
from plantfit.control.multivariable.lookahead import Bounds
from plantfit.control.multivariable.plant import Plant
from plantfit.control.multivariable.ranges import accepted, disturbance_room, room
from plantfit.control.multivariable.specification import Specification
from plantfit.control.specification import Range, span, widened
from plantfit.models.model import Model

_KNOT_RATIO = 1.5
_ROOM = 16.0  # For the observer's states, beyond what the plant's can be seen to reach
_RETURN = 0.001  # Of the work that a spare drive has taken over, in a tick
_NEGLIGIBLE = 1e-7
_WEAK_COUPLING = 1e-3
_MOST_EXCESS = 30.0  # Times what the regulator can ask for


@dataclass(frozen=True, eq=False)
class Law:
    """`references` has each reference model's rate and damping; `gain` is over z: see `Known`.

    Further than its knee from the setpoint, an output is led by the root of the distance, so that
    it can still brake in time. `knees` are in the outputs' units.
    """

    plant: Plant
    references: Floats
    knees: Floats
    gain: Floats
    observer: Floats
    bounds: Bounds


class Builder:
    """`readings`, `drives` and the rest hold the ports, in the order of the model."""

    def __init__(self, model: Model, asked: Specification, law: Law) -> None:
        self.program = program = Program(model.period)
        self.model, self.asked, self.law = model, asked, law
        self._motion = Motion(law.plant, law.references.tolist())
        self.readings = [
            program.port(f"measured {one.name}", *room(model, asked, index))
            for index, one in enumerate(model.outputs)
        ]
        self.inputs = [
            program.port(f"measured {one.name}", *disturbance_room(model, index))
            if one.disturbance
            else program.port(f"drive {one.name}", *asked.limits[one.name])
            for index, one in enumerate(model.inputs)
        ]
        self.drives = [self.inputs[j] for j in law.plant.drives]
        self.setpoints = [
            program.port(f"setpoint {name}", *accepted(model, asked, name), sum(ends) / 2)
            for name, ends in asked.setpoints.items()
        ]
        self.dithers = [
            program.port(f"dither {name}", -span(ends), span(ends))
            for name, ends in asked.limits.items()
        ]
        self.started = program.signal("started", 0, 1)
        self.probes: list[Expression] = [0.0] * len(self.drives)  # What the guards add
        self._lay_out()
        program.notes |= {
            "drives": list(asked.limits),
            "outputs": list(asked.setpoints),
            "sensors": [c.name for c in model.outputs + model.inputs if c.name not in asked.limits],
            "keep": asked.keep,
            "rate_limit": asked.rate_limit,
            "units": {channel.name: channel.unit for channel in model.inputs + model.outputs},
        }

    def _lay_out(self) -> None:
        """`z` holds an expression for each thing known. Past inputs stay in their own units."""
        plant, program, at = self.law.plant, self.program, self._motion.at
        self._u = self._scaled(self.inputs, plant.input_origin, plant.input_scale)
        self._y = self._scaled(self.readings, plant.origin, plant.scale)
        y, u = list(plant.outputs), list(plant.drives)
        self._targets = [program.signal("target", *self._ends(i)) for i in y]
        self._sizes = sizes = np.ones(at.size)
        sizes[at.x + at.d] = self._state_sizes()
        self.estimates = [program.signal("estimate", -s, s) for s in _ROOM * sizes[at.x + at.d]]
        self.surprises = [program.signal("surprise", *_doubled(each)) for each in self._y]
        self._lines = [
            [program.signal("past input", port.low, port.high) for _ in line[j in u :]]
            for j, (port, line) in enumerate(zip(self.inputs, at.past, strict=True))
        ]
        self._references = [program.signal("reference", *self._ends(i)) for i in y]
        self._slopes = [program.signal("reference's slope", *_doubled(self._y[i])) for i in y]
        self._shifts = [program.signal("shift", -4, 4) for _ in at.shifts]
        unseen = np.eye(len(plant.C)) - observed(plant)[1] @ self.law.observer
        # Until it is set, a drive's port holds its last value.
        past = [
            (each - plant.input_origin[j]) / plant.input_scale[j]
            for j, line in enumerate(self._lines)
            for each in [self.inputs[j]] * (j in u) + line
        ]
        self.z: list[Expression] = [
            *self.estimates,
            *past,
            *(self._u[j] for j in plant.disturbances),
            *self._scaled(self._targets, plant.origin[y], plant.scale[y]),
            *self._scaled(self._references, plant.origin[y], plant.scale[y]),
            *self._slopes,
            *self._shifts,
            *(port / plant.input_scale[j] for port, j in zip(self.dithers, u, strict=True)),
            *(dot(row, self.surprises) for row in unseen),
        ]

    def _ends(self, sensor: int) -> Range:
        return self.readings[sensor].low, self.readings[sensor].high

    @staticmethod
    def _scaled(signals: Sequence[Signal], origins: Floats, scales: Floats) -> list[Affine]:
        return [(s - o) / k for s, o, k in zip(signals, origins, scales, strict=True)]

    def _starting(self) -> Floats:
        """(x, d) over (inputs, readings): at rest under a load or, if it cannot rest, with none."""
        plant = self.law.plant
        n, p = len(plant.A), len(plant.C)
        given = np.block([[-plant.B, np.zeros((n, p))], [-plant.D, np.eye(p)]])
        if np.linalg.eigvals(plant.A).real.max() > self.law.references[:, 0].min() / 10:
            # The readings are as they are, and as nearly still as can be.
            whole = np.vstack([1e3 * plant.C, plant.C @ plant.A, 1e-3 * plant.A])
            states = np.linalg.pinv(whole)[:, :p] @ (1e3 * given[n:])
            return np.vstack([states, np.zeros((p, given.shape[1]))])
        whole = np.block([[plant.A, plant.E], [plant.C, plant.F]])
        rows = np.linalg.norm(whole, axis=1, keepdims=True) + 1e-300
        return np.asarray(np.linalg.pinv(whole / rows, rcond=1e-12) @ (given / rows))

    def _state_sizes(self) -> Floats:
        """What standing still anywhere, or a full step of the inputs, makes of (x, d)."""
        plant = self.law.plant
        most = [max(map(abs, each.bounds())) for each in self._u + self._y]
        sizes = abs(self._starting()) @ most
        step = np.eye(len(plant.A)) + plant.A
        step, moved = step / abs(np.linalg.eigvals(step)).max(initial=1), plant.B
        for _ in range(round(np.log2(8 / self.law.references[:, 0].min()))):
            moved, step = moved + step @ moved, step @ step
            sizes[: len(step)] = np.maximum(sizes[: len(step)], 2 * abs(moved).sum(axis=1))
        sizes[: len(step)] = np.maximum(sizes[: len(step)], 1e-3 * sizes[: len(step)].max())
        sizes[len(step) :] = np.maximum(sizes[len(step) :], 1.0)
        return np.asarray(sizes)

    def _row(self, row: Floats, more: Sequence[Expression] = ()) -> Affine:
        """Over z and `more`, without the terms that are only rounding error."""
        whole = abs(row) * np.append(self._sizes, np.ones(len(more)))
        return dot(np.where(whole > _NEGLIGIBLE * min(1, whole.max()), row, 0), [*self.z, *more])

    def build(self, guards: Callable[[Builder], None] | None = None) -> Program:
        self._observe()
        self._lead()
        self._share_out()
        if guards:
            guards(self)
        self._drive(self._regulate())
        return self.program

    def _start(self) -> dict[Signal, Expression]:
        plant, given = self.law.plant, self._u + self._y
        self._first = [self.program.signal("first reading", *self._ends(i)) for i in plant.outputs]
        rows: dict[Signal, Expression] = {
            estimate: dot(row, given)
            for estimate, row in zip(self.estimates, self._starting(), strict=True)
        }
        for port, line in zip(self.inputs, self._lines, strict=True):
            rows |= dict.fromkeys(line, port)
        for i, *signals in zip(plant.outputs, self._references, self._first, strict=True):
            rows |= dict.fromkeys(signals, self.readings[i])
        return rows | dict.fromkeys(self.surprises, 0.0)

    def _observe(self) -> None:
        plant, program = self.law.plant, self.program
        foreseen = [self._row(row) for row in self._motion.reading]
        program.set({e: y - f for e, y, f in zip(self.surprises, self._y, foreseen, strict=True)})
        rows = zip(self.estimates, self.law.observer, strict=True)
        corrected = {state: state + dot(row, self.surprises) for state, row in rows}
        program.set(switch(self.started, 0.5, self._start(), corrected))
        lag = min(plant.lags[j] for j in plant.drives)
        ports = zip(self.asked.setpoints, plant.outputs, self._references, self._first, strict=True)
        for name, i, reference, first in ports:
            late: Expression = reference
            if lag:  # A delay line starts full of zeros, so it holds the distance from the start.
                late = program.delay("late", program.let("moved", reference - first), lag) + first
            expected = self.readings[i] - self.surprises[i] * plant.scale[i]
            for kind, value in (("reference", late), ("prediction", expected)):
                program.ports[f"{kind} {name}"] = program.let(kind, value, self._ends(i))

    def _lead(self) -> None:
        law = self.law
        for i, knee, *signals in zip(
            law.plant.outputs, law.knees, self.setpoints, self._targets, strict=True
        ):
            self.program.set(_led(self.readings[i], float(knee), *signals))

    def _share_out(self) -> None:
        """Where the steady state would take a drive past its limits, spare ones take over."""
        plant, at, program = self.law.plant, self._motion.at, self.program
        steady = plant.steady[len(plant.A) :]
        known = [self.z[place] for place in at.d + at.disturbances + at.setpoints + at.shifts]
        program.set({shift: shift * (1 - _RETURN) for shift in self._shifts})
        for row, j in zip(steady, plant.drives, strict=True):
            way = row[len(row) - len(at.shifts) :]
            if way @ way > _WEAK_COUPLING:
                excess, wanted = program.signal("excess", -8, 8), dot(row, known)
                ends = np.array(self._u[j].bounds())
                self._set_excess(excess, program.let("steady drive", wanted, (-8, 8)), ends)
                moves = zip(self._shifts, way / (way @ way), strict=True)
                program.set({shift: shift - excess * share for shift, share in moves})

    def _regulate(self) -> list[Affine]:
        """The regulator's drives, corrected for the bounds ahead."""
        program, bounds = self.program, self.law.bounds
        self.z[self._motion.at.dithers[0] : self._motion.at.dithers[-1] + 1] = [
            (dither + probe) / self.law.plant.input_scale[j]
            for dither, probe, j in zip(
                self.dithers, self.probes, self.law.plant.drives, strict=True
            )
        ]
        at = self._motion.at
        asked = np.vstack([self.law.gain, bounds.free[:, : at.size]])
        asked = asked[:, at.setpoints + at.references + at.slopes]
        most = _MOST_EXCESS * (1 + abs(asked).sum(axis=1).max())
        excesses = [program.signal("excess", -most, most) for _ in bounds.free]
        drives: list[Expression] = [self._row(row) for row in self.law.gain]
        if excesses:
            drives = [program.let("regulator", drive, (-most, most)) for drive in drives]
        free: list[Expression] = [self._row(row, drives) for row in bounds.free]
        if bounds.sweeps > 1:
            free = [program.let("free value", value, (-most, most)) for value in free]
        sizes = abs(bounds.coupling)
        coupling = np.where(np.sqrt(sizes * sizes.T) > _WEAK_COUPLING, bounds.coupling, 0)
        value = program.signal("value", -most, most)
        for _ in range(bounds.sweeps):
            for excess, own, row, ends in zip(excesses, free, coupling, bounds.ends, strict=True):
                program.set({value: own - dot(row, excesses)})
                self._set_excess(excess, value, ends)
        rows = zip(drives, bounds.correction, strict=True)
        return [drive - dot(correction, excesses) for drive, correction in rows]

    def _set_excess(self, excess: Signal, value: Signal, ends: Floats) -> None:
        low, high = ends.tolist()
        inside = switch(value, low, {excess: value - low}, {excess: 0.0})
        self.program.set(switch(value, high, inside, {excess: value - high}))

    def _drive(self, wanted: list[Affine]) -> None:
        plant, program, bounds = self.law.plant, self.program, self.law.bounds
        u = list(plant.drives)
        origins, scales = plant.input_origin[u], plant.input_scale[u]
        new = [program.signal("new drive", port.low, port.high) for port in self.drives]
        program.set({s: w * k + o for s, w, o, k in zip(new, wanted, origins, scales, strict=True)})
        scaled = self._scaled(new, origins, scales)
        rows = zip(bounds.prompt, bounds.prompt_ends, bounds.prompt_correction.T, strict=True)
        for row, ends, back in rows:
            soon = program.let("next reading", self._row(row, scaled), widened(tuple(ends), 20))
            excess = program.signal("excess", -20 * np.ptp(ends), 20 * np.ptp(ends))
            self._set_excess(excess, soon, ends)
            program.set(
                {s: s - excess * (b * k) for s, b, k in zip(new, back, scales, strict=True)}
            )
        for name, signal, last in zip(self.asked.limits, new, self.drives, strict=True):
            if rate := self.asked.rate_limit.get(name):
                most = rate * program.period
                program.set({signal: last + program.let("change", signal - last, (-most, most))})
        self._advance(new, scaled)

    def _advance(self, new: list[Signal], scaled: list[Affine]) -> None:
        plant, at = self.law.plant, self._motion.at
        change = np.hstack([self._motion.transition - np.eye(at.size), self._motion.input_matrix])
        rows: dict[Signal, Expression] = {self.started: 1.0}
        states = zip(self.estimates + self._slopes, at.x + at.d + at.slopes, strict=True)
        for state, place in states:
            rows[state] = state + self._row(change[place], scaled)
        for reference, place, i in zip(self._references, at.references, plant.outputs, strict=True):
            rows[reference] = reference + self._row(change[place], scaled) * plant.scale[i]
        for port, line in zip(self.inputs, self._lines, strict=True):
            rows |= zip(line, [port, *line], strict=False)
        self.program.set(rows | dict(zip(self.drives, new, strict=True)))


def _led(reading: Signal, knee: float, setpoint: Signal, target: Signal) -> Any:
    """Sets `target` to lead the reading by 2 sqrt(knee distance) - knee, in straight pieces."""
    distance = setpoint - reading
    roots = [1.0]
    while knee * roots[-1] ** 2 < setpoint.high - setpoint.low:
        roots.append(roots[-1] * _KNOT_RATIO)
    if len(roots) == 1:
        return {target: setpoint}
    far, lead = knee * np.square(roots), knee * (2 * np.array(roots) - 1)
    curve = Curve((*-far[::-1], *far), (*-lead[::-1], *lead))
    return curve.tree(distance, lambda line, _: {target: reading + line})


def _doubled(value: Expression) -> Range:
    """Room for the difference of two such values."""
    most = span(affine(value).bounds())
    return -most, most
