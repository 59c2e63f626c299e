"""From an unknown plant to records that cover its range."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.control.exploring import Frame, holding_program
from plantfit.control.injection import Injection
from plantfit.control.pid import Pid
from plantfit.control.specification import Range, span, widened
from plantfit.control.transfer import Transfer
from plantfit.errors import DesignError, FitError, RigError, TableError
from plantfit.identify.fitting import fit
from plantfit.identify.holdout import cut
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.rigs.rig import Experiment, Rig
from plantfit.tables.compiler import compile_program
from plantfit.tables.linking import board_period
from plantfit.units import seconds
from plantfit.workflow.checking import Checkup, reversed_sign
from plantfit.workflow.session import FaultError
from plantfit.workflow.tuning.bench import Bench
from plantfit.workflow.tuning.probing import Rest, depart, listen, rock
from plantfit.workflow.tuning.walking import Escort, Unsteady, escort, walk

_WALKS = 3
_USEFUL_FIT = 50  # Percent
_LIFT_TICKS = 400
_FIRST_DITHER = 0.01  # Of the drive's span, under the user's PID


@dataclass(frozen=True)
class Exploration:
    checkup: Checkup
    outputs: Range
    records: list[Record]
    injections: list[Injection]
    escort: Escort


@dataclass(frozen=True)
class FirstExperiment:
    """The rig's own open-loop experiment, which stands in for a range."""

    checkup: Checkup
    record: Record

    def outputs(self, rig: Rig, here: float) -> Range:
        low, high = np.nanquantile(self.record.y, [0.1, 0.95]).tolist()
        if rig.motion == "position":  # A shaft steps alike anywhere, so spare it the journey.
            least, most = widened(rig.allowed(self.record.period), -0.15)
            size = min((high - low) / 5, most - least)
            low = float(np.clip(here, least, most - size))
            high = low + size
        return low, high


def explore(
    bench: Bench,
    experiment: Experiment,
    first: FirstExperiment | None,
    progress: Callable[[str], None],
) -> Exploration:
    """`first` is needed where the experiment has no range."""
    rig, outputs = bench.rig, experiment.range
    period = first.record.period if first else board_period(seconds(rig.period))
    allowed = rig.allowed(period)
    if outputs and not allowed[0] < outputs[0] < outputs[1] < allowed[1]:
        raise RigError(
            f"The range, {outputs[0]:g} to {outputs[1]:g}, must rise, and lie inside what the "
            f"sensor and the limits allow: {allowed[0]:.4g} to {allowed[1]:.4g}."
        )
    # An encoder counts so far that a table would have no digits left for what matters.
    known = outputs or (float(np.nanmin(first.record.y)), float(np.nanmax(first.record.y)))  # type: ignore[union-attr]
    if rig.motion != "level":
        around = widened((min(known[0], 0.0), max(known[1], 0.0)), 2.0)
        allowed = max(allowed[0], around[0]), min(allowed[1], around[1])
    frame = Frame(period, rig.drive.limits, allowed)
    progress("Probing the plant ...")
    law = None
    if first:
        rest = listen(bench, frame)
        checkup, outputs, seen = first.checkup, first.outputs(rig, rest.reading), [first.record]
    else:
        assert outputs
        rest = listen(bench, frame)
        if experiment.pid:
            law = rough_law(experiment.pid, period)
            checkup, seen = _under_rough_pid(bench, frame, rest, outputs, law, experiment.centre)
        else:
            left = depart(bench, frame, rest, outputs)
            checkup = left.checkup(rig, rest, period)
            if rig.is_heater and left.sign < 0:  # Its limit may then guard the wrong end.
                raise RigError(
                    f"The rig is not ready.\n{replace(checkup, problems=(reversed_sign(rig),))}"
                )
            seen = [_off_the_stop(rock(bench, frame, rest, outputs, left), rest, rig)]
    records = seen[:] if first else []
    for _ in range(_WALKS):
        chosen = bench.meanwhile(partial(_first_escort, frame, seen, outputs, law))
        progress(f"Walking from {outputs[0]:.4g} to {outputs[1]:.4g} {rig.sensor.unit} ...")
        try:
            walked, injections = walk(bench, frame, outputs, chosen)
            return Exploration(checkup, outputs, walked + records, injections, chosen)
        except Unsteady as unsteady:
            seen.append(unsteady.record)
        except FaultError as error:
            if error.fault == "no_response":
                raise RigError(
                    f"The reading stands still at {error.record.y[-1]:.4g} {rig.sensor.unit} while "
                    "the drive moves, so the board has stopped. If the plant is on an end stop, "
                    "narrow experiment.range. If not, look for a frozen sensor or a jam."
                ) from error
            # The guards know only the first model, which may be what is wrong. No heater is risked.
            if error.fault not in ("ringing", "model_mismatch") or rig.is_heater:
                raise
            seen = [error.record]
    raise RigError(
        "No cautious feedback held the plant on its way through experiment.range. If it cannot "
        "stand alone, give a rough experiment.pid that holds it; or else narrow the range."
    )


def rough_law(gains: tuple[float, float, float], period: float) -> Transfer:
    kp, ki, kd = gains
    if not (kp or ki):
        raise RigError("A rough PID needs a kp or a ki that is not zero.")
    return Pid(kp, ki, kd, max(period / 2, abs(kd / kp) / 15 if kp else 0.0)).law(period)


def _first_escort(
    frame: Frame, records: list[Record], outputs: Range, law: Transfer | None
) -> Escort:
    for model in _first_models(records):
        with suppress(DesignError, TableError):
            return escort(frame, model, outputs, law)
    return escort(frame, fit(records, "linear", order=1), outputs, law)


def _first_models(records: list[Record]) -> Iterator[Model]:
    """The evidence's choice, and then set orders by how well they fit.

    So short a record leaves too little to hold out, and the choice may explain nothing.
    """
    models = []
    for options in ({"max_order": 4}, {"order": 2}, {"order": 3}):
        with suppress(FitError):
            model = fit(records, "linear", **options)  # type: ignore[arg-type]
            if (model.evidence.fit_percent or 0) >= _USEFUL_FIT:
                yield model
            else:
                models.append(model)
    yield from sorted(models, key=lambda model: -(model.evidence.fit_percent or 0))


def _under_rough_pid(
    bench: Bench, frame: Frame, rest: Rest, outputs: Range, law: Transfer, centre: float | None
) -> tuple[Checkup, list[Record]]:
    """Lift the plant to the middle of its range, and stir it there."""
    rig, middle = bench.rig, sum(outputs) / 2
    speed = max(abs(middle - rest.reading), span(outputs)) / _LIFT_TICKS
    lifting = holding_program(frame, law, speed, centre)
    bench.begin(compile_program(lifting), middle)

    def distances() -> Floats:
        return abs(bench.recent("measured", _LIFT_TICKS / 2) - middle)

    def overshoots() -> bool:
        past = (bench.recent("measured", 100) - middle) * np.sign(middle - rest.reading)
        room = min(abs(end - middle) for end in frame.outputs)
        return bool(past.max() > min(0.6 * room, max(span(outputs), speed * _LIFT_TICKS)))

    bench.wait(20 * _LIFT_TICKS, lambda: overshoots() or distances().max() < span(outputs) / 4)
    if distances().max() >= span(outputs) / 4:
        raise RigError(
            f"experiment.pid does not hold the plant at {middle:.4g} {rig.sensor.unit}. Check the "
            "signs of its gains, which act on the setpoint less the reading, and experiment.centre."
        )
    size = _FIRST_DITHER * span(frame.limits)
    for _ in range(2):
        drive = float(np.nanmean(bench.recent("drive", _LIFT_TICKS / 2)))
        table = compile_program(holding_program(frame, law, speed, drive))
        bench.begin(table, middle, Excitation("prbs", 0, size, 100_000, 3))
        bench.wait(2 * _LIFT_TICKS)
        size *= min(5.0, 0.03 * span(outputs) / float(np.nanstd(bench.taken().y)))
    sign, moved = int(np.sign(law.numerator[0] or law.numerator[1])), middle - rest.reading
    units = {"input_unit": rig.drive.unit, "output_unit": rig.sensor.unit}
    checkup = Checkup(frame.period, rest.reading, rest.noise, change=moved, sign=sign, **units)  # type: ignore[arg-type]
    return checkup, [bench.taken()]


def _off_the_stop(run: Record, rest: Rest, rig: Rig) -> Record:
    """From when the plant last lay where it does with no drive, which may be on a stop."""
    if rig.drive.limits[0] < rig.drive.rest < rig.drive.limits[1]:
        return run
    lying = np.flatnonzero(abs(run.y - rest.reading) < 4 * rest.noise)
    start = int(lying[-1]) if len(lying) else 0
    return cut(run, min(start, len(run) // 2))
