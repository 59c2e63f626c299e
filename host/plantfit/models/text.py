"""A model in words."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from plantfit.models.linear import difference_equation, gain
from plantfit.models.physical import Quantity, telling
from plantfit.models.state_space import Region, StateSpace
from plantfit.models.tree import paths
from plantfit.records.channels import Channel, Finding, each, labels
from plantfit.units import amount, counted, time_text

_MOST_REGIONS = 16


def describe(model: StateSpace) -> str:
    kind = "Linear model" if model.linear else f"Polytopic model of {len(model.regions)} regions"
    delays = each(model.delay)
    delay = f"delays {', '.join(map(str, delays))} samples"
    lines = [
        f"{kind} from {labels(model.inputs)} to {labels(model.outputs)}: "
        f"{counted(model.states, 'state')}, period {time_text(model.period)}, "
        + (delay if len(delays) > 1 else f"delay {counted(delays[0], 'sample')}"),
        "",
    ]
    if not model.linear:
        lines += _regions(model)
    elif model.siso:
        lines += [*_equation(model), ""]
        lines += [f"  {name:<22}{_value(q)}" for name, q in telling(model).items()]
    else:
        lines += _gains(model)
        lines += ["", *_wrapped(f"time constants: {modes(model.regions[0], model.period)}")]
    return "\n".join([*lines, *_score(model), *finding_lines(model.evidence.findings)])


def score_name(horizon: int | None) -> str:
    return "Free-run fit" if horizon is None else f"Fit {counted(horizon, 'sample')} ahead"


def score_lines(
    heading: str, outputs: Sequence[Channel], fit: float, fits: Sequence[float], rmse: Any
) -> list[str]:
    """The score on one line or, for several outputs, with a line for each."""
    errors = [f"RMSE {amount(e, c.unit)}" for e, c in zip(each(rmse), outputs, strict=False)]
    if len(outputs) == 1:
        return [f"{heading}: {percent(fit)} ({errors[0]})"]
    width = max(len(output.name) for output in outputs)
    rows = zip(outputs, fits, errors, strict=False)
    lines = [f"  {output.name:<{width}}  {percent(own)} ({error})" for output, own, error in rows]
    return [f"{heading}: {percent(fit)} on average", *lines]


def _score(model: StateSpace) -> list[str]:
    evidence = model.evidence
    if evidence.fit_percent is None or evidence.rmse is None:
        return []
    heading, fit = f"{score_name(evidence.horizon)} on held-out data", evidence.fit_percent
    lines = ["", *score_lines(heading, model.outputs, fit, evidence.output_fits, evidence.rmse)]
    if (short_term := evidence.short_term_fit_percent or 0) > max(fit + 20, 60):
        lines.append(f"The error is mostly slow: quicker changes are fitted to {short_term:.0f}%")
    return lines


def gain_rows(model: StateSpace) -> list[list[str]]:
    """The static gains under a row of headings, with one row an output."""
    rows = [["gain", *(c.name + " (disturbance)" * c.disturbance for c in model.inputs)]]
    for output, gains in zip(model.outputs, gain(model), strict=True):
        rows.append([output.name, *(f"{g:.4g}" if np.isfinite(g) else "integrates" for g in gains)])
    return rows


def _gains(model: StateSpace) -> list[str]:
    rows = gain_rows(model)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def _wrapped(line: str) -> list[str]:
    return textwrap.wrap(line, 100, initial_indent="  ", subsequent_indent="    ")


def percent(fit: float) -> str:
    """A near-perfect fit is not rounded up to a perfect one, and a runaway gets no figure."""
    if fit < -100:
        return "less than -100%"
    return f"{min(fit, 99.99):.2f}%" if 99.9 < fit < 100 else f"{fit:.1f}%"


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    lines = [f"* {finding.message} {finding.advice}".rstrip() for finding in findings]
    return ["", *lines] if lines else []


def _equation(model: StateSpace) -> list[str]:
    b, a, offset = difference_equation(model)
    # Poles near z = 1 leave the gain in the coefficients' last digits.
    digits = 6 + min(11, max(0, -math.floor(math.log10(abs(a.sum()) or 1)) - 1))

    def terms(coefficients: Iterable[float], signal: str, first: int) -> str:
        return "".join(
            f" {'-' if c < 0 else '+'} {abs(c):.{digits}g} {signal}(k{-i or ''})"
            for i, c in enumerate(coefficients, first)
            if c
        )

    constant = f" {'-' if offset < 0 else '+'} {abs(offset):.6g}" if offset else ""
    right = (terms(b, "u", 0) + constant).removeprefix(" +")
    return [
        f"  y(k){terms(a[1:], 'y', 1)} ={right}",
        "  (the a terms stand on the left, as in scipy.signal.lfilter)",
    ]


def signal_names(model: StateSpace) -> list[str]:
    """What the entries of a split's `on` multiply."""
    inputs = ["u"] if len(model.inputs) == 1 else [channel.name for channel in model.inputs]
    return [*(f"x{i + 1}" for i in range(model.states)), *inputs]


def region_places(model: StateSpace) -> tuple[list[str], dict[str, str]]:
    """Where each region lies, and what each mixture of signals z1, z2, ... stands for."""
    signals, mixtures, places = signal_names(model), dict[tuple[float, ...], str](), []
    for path, _ in paths(model.tree):
        bounds: dict[str, tuple[float, float]] = {}
        for split, above in path:
            used, threshold = np.flatnonzero(split.on), split.threshold
            if len(used) == 1:
                name, threshold = signals[used[0]], threshold / split.on[used[0]]
                above ^= split.on[used[0]] < 0
            else:
                name = mixtures.setdefault(tuple(split.on), f"z{len(mixtures) + 1}")
            low, high = bounds.get(name, (-math.inf, math.inf))
            bounds[name] = (max(low, threshold), high) if above else (low, min(high, threshold))
        places.append(", ".join(between(name, *ends) for name, ends in bounds.items()))
    sums = {
        name: " + ".join(f"{c:.3g} {signal}" for c, signal in zip(on, signals, strict=True) if c)
        for on, name in mixtures.items()
    }
    return places, {name: text.replace("+ -", "- ") for name, text in sums.items()}


def _regions(model: StateSpace) -> list[str]:
    places, mixtures = region_places(model)
    rows = list(zip(places, model.regions, strict=True))[:_MOST_REGIONS]
    width = max(len(place) for place, _ in rows)
    lines = [f"  region  {'where':<{width}}  time constants"]
    for number, (place, region) in enumerate(rows, 1):
        lines.append(f"  {number:6}  {place:<{width}}  {modes(region, model.period)}")
    if more := len(model.regions) - len(rows):
        lines.append(f"  and {more} more; `plantfit report` draws them all")
    return lines + [line for name, sum in mixtures.items() for line in _wrapped(f"{name} = {sum}")]


def between(name: str, low: float, high: float) -> str:
    if math.isinf(low) or math.isinf(high):
        return f"{name} < {high:.3g}" if math.isinf(low) else f"{name} > {low:.3g}"
    return f"{low:.3g} < {name} < {high:.3g}"


def modes(region: Region, period: float) -> str:
    words = []
    for pole in sorted(1 + np.linalg.eigvals(region.A), key=abs, reverse=True):
        if abs(abs(pole) - 1) < 1e-9:
            words.append("integrator" if pole.real > 0 and not pole.imag else "undamped")
        elif abs(pole) > 1e-6 and pole.imag >= 0:
            time = time_text(period / abs(math.log(abs(pole))))
            words.append(time + " ringing" * bool(pole.imag) + " growing" * bool(abs(pole) > 1))
    return ", ".join(words) or "none"


def _value(quantity: Quantity) -> str:
    error = f" +- {1.96 * quantity.error:.2g} (95%)" if np.isfinite(quantity.error) else ""
    return amount(quantity.value, quantity.unit, 5) + error
