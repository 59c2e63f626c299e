"""A polytopic model's regions, and the signals that choose among them, in the plant's own words."""

import math
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np

from plantfit.arrays import Floats
from plantfit.control.survey import shares, visited
from plantfit.models.model import Model, Region
from plantfit.models.text import between, modes
from plantfit.models.tree import paths, splits
from plantfit.records.record import Channel
from plantfit.report.summary import Table
from plantfit.units import amount

_POINTS = 6000
_SAME = 0.9999  # The share of a signal's variance at which it is taken to be a measured one
_GAINS = "gain", "rate_gain", "acceleration_gain"


@dataclass(frozen=True)
class Scheduling:
    """A split's signal as it is shown: `scale` times it, plus `shift`. A blend has a `meaning`."""

    channel: Channel
    scale: float = 1.0
    shift: float = 0.0
    meaning: str = ""


class Signals:
    """Names each signal that is a row over a model's states and inputs."""

    def __init__(self, model: Model) -> None:
        points = likely_points(model)
        self._points = points = points[np.isfinite(points).all(axis=1)]
        ones = np.column_stack([points, np.ones(len(points))])
        changes = np.array([region.rows for region in model.regions]) @ ones.T
        rates = (shares(model.tree, points)[:, None] * changes).sum(axis=0).T / model.period
        speeds = [
            Channel(f"rate of {y.name}", f"{y.unit}/s" if y.unit else "1/s") for y in model.outputs
        ]
        self._channels = [*model.outputs, *model.inputs, *speeds]
        reading = model.reading
        measured = ones @ reading.T, points[:, model.states :], rates @ reading[:, : model.states].T
        self._measured = np.hstack(measured)
        self.blends: dict[tuple[float, ...], Scheduling] = {}
        for split in splits(model.tree):
            self.of(split.on)

    def of(self, on: tuple[float, ...] | Floats) -> Scheduling:
        size = max(on, key=abs) or 1.0
        direction = tuple(np.round(np.divide(on, size), 9).tolist())
        signal = self._points @ np.array(direction)
        for channel, column in zip(self._channels, self._measured.T, strict=True):
            (scale, shift), share = _regression(signal[:, None], column)
            if share > _SAME:
                if abs(scale - 1) < 0.02 and abs(shift) < 0.01 * column.std():  # A speed as a state
                    scale, shift = 1.0, 0.0
                return Scheduling(channel, float(f"{scale / size:.10g}"), round(shift, 10))
        if direction not in self.blends:
            count = len(self.blends)
            name = f"blend {ascii_uppercase[count % 26]}{count // 26 or ''}"
            self.blends[direction] = Scheduling(Channel(name), meaning=self._meaning(signal))
        return replace(self.blends[direction], scale=1 / size)

    def _meaning(self, signal: Floats) -> str:
        (*weights, constant), share = _regression(self._measured, signal)
        parts = abs(np.array(weights)) * self._measured.std(axis=0)
        terms = [
            f"{'-' if weights[i] < 0 else '+'} {abs(weights[i]):.3g} \N{MULTIPLICATION SIGN} "
            + self._channels[i].name
            for i in np.argsort(-parts)
            if parts[i] > 0.01 * parts.max()
        ]
        terms += [f"{'-' if constant < 0 else '+'} {abs(constant):.3g}"] * bool(
            abs(constant) > 0.01 * signal.std()
        )
        sum_text = " ".join(terms).removeprefix("+ ")
        sum_text = sum_text.replace("- ", "-", sum_text.startswith("-"))
        if share > 0.99:
            return sum_text
        if share > 0.5:
            return f"{sum_text}, for {share:.0%} of its variation; the rest is inside the plant"
        return "a state inside the plant, which the sensor shows only later"


def likely_points(model: Model) -> Floats:
    """Rows of states and inputs where the model goes."""
    if model.siso and model.predictor is None:
        return visited(model)
    states = np.tile([-1.0, 1.0], (model.states, 1))
    box = np.vstack(
        [states if model.state_range is None else model.state_range, model.input_ranges]
    )
    return np.random.default_rng(0).uniform(box[:, 0], box[:, 1], (_POINTS, len(box)))


def region_tables(model: Model) -> list[Table]:
    signals, rows = Signals(model), []
    shown = {split.on: signals.of(split.on) for split in splits(model.tree)}
    for number, (path, region) in enumerate(paths(model.tree), 1):
        bounds: dict[str, tuple[float, float]] = {}
        for split, above in path:
            signal = shown[split.on]
            edge = round(signal.scale * split.threshold + signal.shift, 9) + 0.0
            low, high = bounds.get(signal.channel.label, (-math.inf, math.inf))
            rises = above == (signal.scale > 0)
            bounds[signal.channel.label] = (
                (max(low, edge), high) if rises else (low, min(high, edge))
            )
        where = "; ".join(between(label, *ends) for label, ends in bounds.items())
        rows.append([str(number), where, _gain(model, region), modes(region, model.period)])
    blends = [[blend.channel.name, blend.meaning] for blend in signals.blends.values()]
    return [
        Table("Regions", ["region", "where", "gain", "time constants"], rows, prose=True),
        Table("Signals that choose the region", ["signal", "is about"], blends, prose=True),
    ]


def _gain(model: Model, region: Region) -> str:
    if not model.siso:
        return "-"
    if not region.B.any() and not model.D:
        return "0"
    evidence = replace(model.evidence, spread=None)
    found = replace(model, tree=region, evidence=evidence, uncertainty=None).physical()
    return next(amount(found[name].value, found[name].unit) for name in _GAINS if name in found)


def _regression(columns: Floats, signal: Floats) -> tuple[list[float], float]:
    """The weights and then the constant, and the share of the variance that they explain."""
    centred, sizes = columns - columns.mean(axis=0), columns.std(axis=0) + 1e-300
    weights = np.linalg.lstsq(centred / sizes, signal - signal.mean(), rcond=1e-6)[0] / sizes
    share = float(np.var(centred @ weights) / (np.var(signal) or np.inf))
    return [*weights.tolist(), float(signal.mean() - columns.mean(axis=0) @ weights)], share
