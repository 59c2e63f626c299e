"""The law as a program: observe, regulate, hold the bounds, and move the models on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.affine import Affine, Expression, Signal, affine, dot
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import Program, switch
from plantfit.control.multivariable.gains import Motion, observed, rescalings
from plantfit.control.multivariable.lookahead import Bounds
from plantfit.control.multivariable.plant import Plant
from plantfit.control.multivariable.ranges import accepted, disturbance_room, room
from plantfit.control.multivariable.specification import Specification
from plantfit.control.multivariable.starting import STARTING, estimate_sizes, first_estimates
from plantfit.control.specification import Range, span, widened
from plantfit.models.model import Model
from plantfit.models.tree import mapped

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
    it can still brake in time. `knees` has each output's for moves down and up, in its unit.

    Once the port "ending" is set, the drives go off as quickly as the prompt bounds allow, which
    takes up to `winding_down` ticks. With zero there is no such port.
    """

    plant: Plant
    references: Floats
    knees: Floats
    gain: Floats
    observer: Floats
    bounds: Bounds
    winding_down: int = 0


class Builder:
    """`readings`, `drives` and the rest hold the ports, in the order of the model."""

    def __init__(self, model: Model, asked: Specification, law: Law) -> None:
        self.program = program = Program(model.period)
        self.model, self.asked, self.law = model, asked, law
        self._motion = Motion(law.plant, law.references.tolist())
        self._slowest = float(law.references[:, 0].min())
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
        self.probes: dict[int, tuple[Signal, Signal]] = {}  # The guards' `unprobed` and `probe`
        self._lay_out()
        self.sensed = list(self._y)  # What the law takes the readings for
        self.foreseen = [self._row(row) for row in self._motion.reading]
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
        most = [max(map(abs, each.bounds())) for each in self._u + self._y]
        sizes[at.x + at.d] = estimate_sizes(plant, self._slowest, most)
        self.estimates = [program.signal("estimate", -s, s) for s in _ROOM * sizes[at.x + at.d]]
        self.surprises = [program.signal("surprise", *_doubled(each)) for each in self._y]
        self._lines = [
            [program.signal("past input", port.low, port.high) for _ in line[j in u :]]
            for j, (port, line) in enumerate(zip(self.inputs, at.past, strict=True))
        ]
        self._references = [program.signal("reference", *self._ends(i)) for i in y]
        self._slopes = [program.signal("reference's slope", *_doubled(self._y[i])) for i in y]
        self._shifts = [program.signal("shift", -4, 4) for _ in at.shifts]
        self._bent = [program.signal("bend", -1, 1) for _ in at.w]
        self._schedules = [
            [program.signal("schedule", -1, 1) for _ in bend.signals] for bend in plant.bends
        ]
        unseen = np.eye(len(plant.C)) - observed(plant)[1] @ self.law.observer
        # Until it is set, a drive's port holds its last value.
        past = [
            (each - plant.input_origin[j]) / plant.input_scale[j]
            for j, line in enumerate(self._lines)
            for each in [self.inputs[j]] * (j in u) + line
        ]
        self.z: list[Expression] = [
            *self.estimates,
            *self._bent,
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
        plant = self.law.plant
        given: list[Expression] = [*self._bent, *self._u, *self._y]
        self._first = [self.program.signal("first reading", *self._ends(i)) for i in plant.outputs]
        rows: dict[Signal, Expression] = {
            estimate: dot(row, given)
            for estimate, row in zip(
                self.estimates, first_estimates(plant, self._slowest), strict=True
            )
        }
        for port, line in zip(self.inputs, self._lines, strict=True):
            rows |= dict.fromkeys(line, port)
        for i, *signals in zip(plant.outputs, self._references, self._first, strict=True):
            rows |= dict.fromkeys(signals, self.readings[i])
        return rows | dict.fromkeys(self.surprises + self._slopes, 0.0)

    def _observe(self) -> None:
        plant, program = self.law.plant, self.program
        sides = zip(self.surprises, self.sensed, self.foreseen, strict=True)
        program.set({surprise: sensed - foreseen for surprise, sensed, foreseen in sides})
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
        for i, knees, *signals in zip(
            law.plant.outputs, law.knees, self.setpoints, self._targets, strict=True
        ):
            self.program.set(_led(self.readings[i], knees, *signals))

    def _share_out(self) -> None:
        """Where the steady state would take a drive past its limits, spare ones take over."""
        plant, at, program = self.law.plant, self._motion.at, self.program
        steady = plant.steady[len(plant.A) :]
        known = [self.z[place] for place in at.constant]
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

    def _rescaled(self, wanted: list[Affine]) -> list[Affine]:
        """Where the drives do less than the linear part says, they change by more."""
        plant, program = self.law.plant, self.program
        last = [self._u[j] for j in plant.drives]
        scalings = rescalings(plant, self._motion.at, self.law.gain)
        for bend, signals, matrices in zip(plant.bends, self._schedules, scalings, strict=True):
            if matrices is not None:
                old = [
                    program.let("change", w - u, (-8, 8)) for w, u in zip(wanted, last, strict=True)
                ]
                new = [program.signal("rescaled change", -8, 8) for _ in old]
                program.set(_by_leaf(bend.tree(ramps=False), signals, new, matrices, old))
                wanted = [u + change for u, change in zip(last, new, strict=True)]
        return wanted

    def _bend(self, inputs: Sequence[Expression]) -> None:
        """Work out w, at the estimated state and these inputs."""
        plant, program, results = self.law.plant, self.program, iter(self._bent)
        point = [*self.estimates[: len(plant.A)], *inputs]
        for bend, signals in zip(plant.bends, self._schedules, strict=True):
            program.set({s: dot(row, point) for s, row in zip(signals, bend.signals, strict=True)})
            own = list(islice(results, bend.entry.shape[1]))
            program.set(_by_leaf(bend.tree(), signals, own, bend.rows, [*signals, 1.0]))

    def _drive(self, wanted: list[Affine]) -> None:
        plant, program, bounds = self.law.plant, self.program, self.law.bounds
        u = list(plant.drives)
        origins, scales = plant.input_origin[u], plant.input_scale[u]
        new = [program.signal("new drive", port.low, port.high) for port in self.drives]
        rows = zip(new, self._rescaled(wanted), origins, scales, strict=True)
        driving: Any = {signal: value * scale + origin for signal, value, origin, scale in rows}
        for k, (unprobed, probe) in self.probes.items():
            program.set({unprobed: driving[new[k]]})
            driving[new[k]] = unprobed + probe
        if plant.bends:
            driving = switch(self.started, 0.5, dict(zip(new, self.drives, strict=True)), driving)
        if self.law.winding_down:
            resting = {signal: signal.clamp(0.0) for signal in new}
            driving = switch(program.port("ending", 0, 1), 0.5, driving, resting)
            program.notes["winding_down"] = self.law.winding_down
        program.set(driving)
        scaled = self._scaled(new, origins, scales)
        prompt = zip(bounds.prompt, bounds.prompt_ends, bounds.prompt_correction.T, strict=True)
        for row, ends, back in prompt:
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
        if plant.bends:
            self._bend([self._row(row, scaled) for row in self._motion.acting])
        started = self.started + 0.5 / (STARTING - 0.5) if plant.bends else 1.0
        rows: dict[Signal, Expression] = {self.started: started}
        states = zip(self.estimates + self._slopes, at.x + at.d + at.slopes, strict=True)
        for state, place in states:
            rows[state] = state + self._row(change[place], scaled)
        for reference, place, i in zip(self._references, at.references, plant.outputs, strict=True):
            rows[reference] = reference + self._row(change[place], scaled) * plant.scale[i]
        for port, line in zip(self.inputs, self._lines, strict=True):
            rows |= zip(line, [port, *line], strict=False)
        self.program.set(rows | dict(zip(self.drives, new, strict=True)))
        if any(plant.lags):  # The regulator must know what the inputs on their way will do.
            self._bend(self._u)


def _by_leaf(
    tree: Any,
    signals: list[Signal],
    results: list[Signal],
    matrices: Floats,
    values: Sequence[Expression],
) -> Any:
    """A block that sets `results` to each leaf's matrix times `values`."""

    def rows(leaf: int) -> dict[Signal, Affine]:
        return {s: dot(row, values) for s, row in zip(results, matrices[leaf], strict=True)}

    return mapped(tree, rows, signals.__getitem__)


def _led(reading: Signal, knees: Floats, setpoint: Signal, target: Signal) -> Any:
    """Sets `target` to lead the reading by 2 sqrt(knee distance) - knee, in straight pieces."""
    knots = []
    for sign, knee in zip((-1, 1), knees.tolist(), strict=True):
        roots = [1.0]
        while knee * roots[-1] ** 2 < setpoint.high - setpoint.low:
            roots.append(roots[-1] * _KNOT_RATIO)
        knots += [(sign * knee * root**2, sign * knee * (2 * root - 1)) for root in roots]
    if len(knots) == 2:
        return {target: setpoint}
    curve = Curve(*zip(*sorted(knots), strict=True))
    return curve.tree(setpoint - reading, lambda line, _: {target: reading + line})


def _doubled(value: Expression) -> Range:
    """Room for the difference of two such values."""
    most = span(affine(value).bounds())
    return -most, most
