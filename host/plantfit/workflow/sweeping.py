"""Repeating an experiment over periods, amplitudes or frequencies."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.arrays import Floats
from plantfit.errors import FitError, RigError
from plantfit.identify.fitting import fit
from plantfit.identify.sampling import period_findings
from plantfit.identify.spectra import sine_response
from plantfit.models.building import from_continuous
from plantfit.models.model import Model
from plantfit.records.record import Record
from plantfit.rigs.rig import Rig
from plantfit.units import hertz, seconds
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.recording import Time, record
from plantfit.workflow.session import Watch

_CYCLES = 4


@dataclass(frozen=True)
class SweepPoint:
    """`a` and `b` are ARX coefficients as lfilter takes them, or NaN with a `problem`."""

    period: float
    amplitude: float
    a: Floats
    b: Floats
    record: Record
    problem: str = ""


def sweep(
    board: Where,
    periods: Sequence[str | float],
    amplitudes: Sequence[float | None] = (None,),
    *,
    samples: int = 42,
    order: int = 2,
    centre: float | None = None,
    seed: int = 1,
    rig: RigLike = None,
    watch: Watch | None = None,
) -> list[SweepPoint]:
    """Kapucu and Baysec's experiment: a PRBS that may switch each sample, then least squares.

    Args:
        board: An open board, or anything that `connect` takes.
        periods: The sample periods to try, in seconds or as text such as "10ms".
        amplitudes: Those to try at each period, in the drive's unit; by default the rig's.
        samples: The number of equations in each fit.
        order: The ARX model's order.
        centre: The signal's middle, in the drive's unit; by default the rig's.
        seed: Chooses the PRBS.
        rig: The rig or its file; by default as for `connect`.
        watch: Called many times a second with the running session.

    Returns:
        A `SweepPoint` for each amplitude and period, with the ARX coefficients `a` and `b`.

    >>> [point] = plantfit.sweep("emulator:rc", ["100ms"], order=1)
    >>> point.a.round(1).tolist()  # The pole is exp(-1).
    [1.0, -0.4]
    """
    if order < 1 or samples < 2 * (2 * order + 2):
        raise RigError(f"A sweep of order {order} needs an order of 1 or more, and more samples.")
    points, times = [], [seconds(period) for period in periods]
    with opened(board, rig) as reached:
        _require_one_loop(reached.rig())
        for amplitude in amplitudes:
            for period in times:
                settings: dict[str, Any] = {"centre": centre, "amplitude": amplitude, "seed": seed}
                settings |= {"period": period, "hold": period, "samples": samples + order}
                points.append(
                    _point(record(reached, signal="prbs", watch=watch, **settings), order)
                )
    return points


def _point(run: Record, order: int) -> SweepPoint:
    signal = run.info["excitation"]
    try:
        arx = fit(run, method="arx", na=order, nb=order + 1, delay=0, offset=bool(signal["centre"]))
    except FitError as error:
        unknown = np.full(order + 1, np.nan)
        return SweepPoint(run.period, signal["amplitude"], unknown, unknown, run, str(error))
    return SweepPoint(run.period, signal["amplitude"], arx.a, arx.b, run)


def stepped_sine(
    board: Where,
    frequencies: Sequence[str | float],
    *,
    settle: Time = None,
    rig: RigLike = None,
    **settings: Any,
) -> list[tuple[float, complex]]:
    """Measure the frequency response with one sine after another, each for four cycles or more.

    Args:
        board: An open board, or anything that `connect` takes.
        frequencies: In hertz, or text such as "2Hz".
        settle: Seconds for each transient to die away; by default 20 holds of the rig's experiment.
        rig: The rig or its file; by default as for `connect`.
        settings: Options for `record`, such as `amplitude`.

    Returns:
        Pairs of (hertz, complex gain), with the gain in the sensor's unit per unit of drive.

    >>> [(hertz, gain)] = plantfit.stepped_sine("emulator:rc", [1.6])  # The corner frequency
    >>> round(abs(gain), 1)
    0.7
    """
    found = []
    with opened(board, rig) as reached:
        _require_one_loop(reached.rig())
        wired = reached.rig()
        wait = seconds(settle or 20 * seconds(wired.experiment.hold or 10 * seconds(wired.period)))
        for frequency in [hertz(each) for each in frequencies]:
            duration = wait + max(_CYCLES / frequency, wait)
            run = record(reached, signal="sine", band=[frequency], duration=duration, **settings)
            found.append((frequency, sine_response(run, frequency, wait / duration)))
    return found


def analytic_curves(
    points: Sequence[SweepPoint], model: Model | None = None
) -> Callable[[float], tuple[Floats, Floats]] | None:
    """The exact (a, b) at any period, of `model` or of the plant that the sweep's best run shows.

    None unless that plant is a mass, a spring and a damper, or a single lag.
    """
    order = len(points[0].a) - 1
    if model is None:
        fitted = []
        for point in points:
            with suppress(FitError):
                fitted.append(fit(point.record, "linear", order=order, delay=1))
        # A period too long for the plant fits as well as any, but shows an alias.
        sound = [each for each in fitted if not period_findings(each)]
        model = min(sound or fitted, key=lambda each: each.period, default=None)
    known = {} if model is None else {key: value.value for key, value in model.physical().items()}
    if order == 2 and "m" in known:
        numerator, denominator = [1.0], [known["m"], known["c"], known["k"]]
    elif order == 1 and {"gain", "time_constant"} <= known.keys():
        numerator, denominator = [known["gain"]], [known["time_constant"], 1.0]
    else:
        return None

    def coefficients(period: float) -> tuple[Floats, Floats]:
        exact = from_continuous(numerator, denominator, period)
        return exact.a, exact.b

    return coefficients


def _require_one_loop(rig: Rig) -> None:
    if not rig.siso:
        raise RigError("A sweep is for one plain loop, but the rig has several channels or `keep`.")
