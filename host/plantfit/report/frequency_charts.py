"""Charts against frequency, and of poles and zeros."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from plantfit.arrays import Complexes, Floats
from plantfit.control.controller import Controller
from plantfit.control.margins import Loop, frequency_grid
from plantfit.errors import FitError
from plantfit.identify.spectra import measured_response
from plantfit.models.model import Model
from plantfit.records.record import Channel, Record
from plantfit.report.chart import BLUE, GREEN, GREY, ORANGE, Chart, Panel, Series, Style, guide

FREQUENCY = "frequency (Hz)"
_LEAST_COHERENCE = 0.5
_FARTHEST_ZERO = 4.0
_MOST_LAG = 720.0  # Degrees. A dead time winds on without end, and would flatten the rest.


def ratio_unit(output: Channel, input: Channel) -> str:
    """The unit of a gain, from the names where a unit is not known."""
    return f"{output.unit or output.name} per {input.unit or input.name}"


def local_models(model: Model) -> list[Model]:
    """Each region in which the input acts, as a linear model."""
    if len(model.regions) == 1:
        return [model]
    most = max(np.linalg.norm(region.B) for region in model.regions)
    acting = [r for r in model.regions if np.linalg.norm(r.B) > 1e-3 * most]
    return [replace(model, tree=region, state_limits=None) for region in acting]


def bode_chart(
    model: Model | None, record: Record | None, sines: Sequence[tuple[float, complex]] = ()
) -> Chart | None:
    """A model's response, one measured from a record, and that of stepped sines."""
    points: list[tuple[str, Floats, Complexes, str, Style]] = []
    caption = ""
    if record is not None and record.siso:
        try:
            found = measured_response(record)
            good = found.coherence >= _LEAST_COHERENCE
            points.append(("from the record", found.hertz[good], found.gain[good], GREY, "dots"))
            caption = f"Measured points show where their coherence is {_LEAST_COHERENCE} or more."
        except FitError as error:
            caption = str(error)
    if sines:
        hertz, gain = map(np.array, zip(*sorted(sines, key=lambda sine: sine[0]), strict=True))
        points.append(("stepped sine", hertz, gain, ORANGE, "rings"))
    points = [entry for entry in points if len(entry[1])]
    gains, phases, curves = [], [], []
    if model is not None:
        locals_ = local_models(model)
        grid = frequencies(
            locals_, min((entry[1][0] for entry in points), default=np.inf), model.period
        )
        name, width = ("model", 1.6) if len(model.regions) == 1 else ("each region", 0.9)
        for local in locals_:
            response = local.frequency_response(grid)
            curves.append(_degrees(response))
            gains.append(Series(name, grid, _size(response), width=width))
            phases.append(Series("", grid, curves[-1], width=width))
        if model.uncertainty and model.linear:
            known = grid[grid >= model.uncertainty.hertz[0]]
            bound = np.fmin(2 * model.uncertainty.at(known).ravel(), 10 * np.nanmax(gains[0].y))
            gains.append(Series("uncertainty (95%)", known, bound, ORANGE, "dashed", 0.9))
    for name, hertz, gain, shade, style in points:
        phase = _degrees(gain)
        if curves:
            near = np.interp(hertz, grid, np.median(curves, axis=0))
            phase -= 360 * np.round((phase - near) / 360)
        gains.append(Series(name, hertz, _size(gain), shade, style))
        phases.append(Series("", hertz, phase, shade, style))
    if not any(np.isfinite(series.y).any() for series in gains):
        return None
    channels = [(given.output, given.input) for given in (model, record) if given is not None]
    label = f"gain ({ratio_unit(*channels[0])})" if channels else "gain"
    panels = [Panel(label, gains, 1.7, log=True), _phase_panel(phases)]
    return Chart("Frequency response", FREQUENCY, panels, caption, log=True)


def loop_chart(controller: Controller) -> Chart:
    plant, feedback = controller.inverse.plant, controller.feedback
    grid = frequency_grid(plant, feedback.bandwidth)
    loop, hertz = Loop(plant, feedback.law, grid), grid / (2 * np.pi * controller.period)
    shown = grid > feedback.bandwidth / 50
    gains = [
        Series(name, hertz[shown], _size(response)[shown], shade)
        for name, response, shade in (
            ("open loop", loop.open, BLUE),
            ("sensitivity", loop.sensitivity, ORANGE),
            ("closed loop", 1 - loop.sensitivity, GREEN),
        )
    ]
    ends = hertz[shown][[0, -1]]
    phase = _degrees(loop.open)[shown]
    # On the branch where the margin is read from -180, whatever an unstable pole adds
    phase -= 360 * np.ceil(phase[abs(loop.open[shown]) >= 1][-1:].sum() / 360)
    phases = [Series("", hertz[shown], phase), guide(ends, [-180, -180])]
    panels = [
        Panel("gain", [*gains, guide(ends, [1, 1])], 1.7, log=True, limits=(1e-3, 1e3)),
        _phase_panel(phases),
    ]
    caption = "The feedback loop round the typical region. The margins are read from such curves."
    return Chart("Feedback loop", FREQUENCY, panels, caption, log=True)


def pole_chart(model: Model) -> Chart:
    poles = np.concatenate([replace(model, tree=region).poles() for region in model.regions])
    zeros = np.concatenate([[], *(local.zeros() for local in local_models(model))])
    far = abs(zeros) > _FARTHEST_ZERO
    turn = np.linspace(0, 2 * np.pi, 721)
    series = [guide(np.cos(turn), np.sin(turn))]
    series.append(Series("poles", poles.real, poles.imag, BLUE, "crosses"))
    if len(zeros):
        series.append(Series("zeros", zeros.real, zeros.imag, ORANGE, "rings"))
    near = np.concatenate([poles, zeros[~far], [1, -1, 1j]])
    up = 1.15 * float(abs(near.imag).max())
    across = min(-1.5, float(near.real.min()) - 0.2), max(1.5, float(near.real.max()) + 0.2)
    caption = "In the z-plane, without the delay. A pole inside the circle is stable."
    if len(model.regions) > 1:
        caption += " Each region gives its own."
    if far.any():
        caption += f" Zeros out of view: {far.sum()}."
    panel = Panel("imaginary part of z", series, square=True, limits=(-up, up))
    return Chart("Poles and zeros", "real part of z", [panel], caption, limits=across)


def frequencies(models: Sequence[Model], lowest: float, period: float) -> Floats:
    """From below the slowest corner to just short of the Nyquist frequency, with each peak."""
    poles = np.concatenate([[], *(model.poles() for model in models)]).astype(complex)
    rates = np.log(poles[abs(poles) > 1e-9]) / (2 * np.pi * period)
    top = 0.48 / period
    corners = abs(rates)[abs(rates) > 1e-9 * top]
    low = min(lowest, top / 100, corners.min(initial=np.inf) / 20)
    low = max(low, lowest / 10) if np.isfinite(lowest) else low
    peaks = rates.imag[(rates.imag > low) & (rates.imag < top)]
    return np.union1d(np.geomspace(low, top, 500), peaks * (1 + 1e-6))


def _size(gain: Complexes) -> Floats:
    return np.where((abs(gain) > 0) & np.isfinite(gain), abs(gain), np.nan)


def _degrees(gain: Complexes) -> Floats:
    """Unwrapped, and starting as a lag: a double integrator is at -180, never at +180."""
    phase: Floats = np.degrees(np.unwrap(np.angle(np.nan_to_num(gain))))
    return phase - 360 if phase[0] > 100 else phase


def _phase_panel(series: Sequence[Series]) -> Panel:
    phases = np.concatenate([one.y for one in series])
    top = float(phases.max())
    limits = (top - _MOST_LAG, top + 30) if np.ptp(phases) > _MOST_LAG else None
    return Panel("phase (degrees)", series, 1.2, limits=limits)
