"""A model in words."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from plantfit.models.linear import difference_equation
from plantfit.models.model import Model, Region, RegionTree
from plantfit.models.physical import Quantity, physical
from plantfit.models.tree import Split
from plantfit.records.record import Finding
from plantfit.units import amount, time_text

_MOST_REGIONS = 16


def describe(model: Model) -> str:
    count = len(model.regions)
    kind = "Linear model" if count == 1 else f"Polytopic model of {count} regions"
    lines = [
        f"{kind} from {model.input.label} to {model.output.label}: "
        f"{_counted(model.states, 'state')}, period {time_text(model.period)}, "
        f"delay {_counted(model.delay, 'sample')}"
    ]
    if count == 1:
        lines += ["", *_equation(model), ""]
        lines += [f"  {name:<22}{_value(q)}" for name, q in physical(model).items()]
    else:
        lines += ["", *_regions(model)]
    evidence = model.evidence
    if evidence.fit_percent is not None and evidence.rmse is not None:
        error = f"RMSE {amount(evidence.rmse, model.output.unit)}"
        lines += ["", f"Free-run fit on held-out data: {percent(evidence.fit_percent)} ({error})"]
        short_term = evidence.details.get("short_term_fit_percent") or 0
        if short_term > max(evidence.fit_percent + 20, 60):
            lines.append(
                f"The error is mostly slow: quicker changes are fitted to {short_term:.0f}%"
            )
    return "\n".join([*lines, *finding_lines(evidence.findings)])


def percent(fit: float) -> str:
    """A near-perfect fit is not rounded up to a perfect one, and a runaway gets no figure."""
    if fit < -100:
        return "less than -100%"
    return f"{min(fit, 99.99):.2f}%" if 99.9 < fit < 100 else f"{fit:.1f}%"


def finding_lines(findings: Iterable[Finding]) -> list[str]:
    lines = [f"* {finding.message} {finding.advice}".rstrip() for finding in findings]
    return ["", *lines] if lines else []


def _equation(model: Model) -> list[str]:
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


def _regions(model: Model) -> list[str]:
    """Where each region lies, and its time constants. Mixtures of signals are named z1, z2, ..."""
    signals = [*(f"x{i + 1}" for i in range(model.states)), "u"]
    mixtures: dict[tuple[float, ...], str] = {}

    def places(node: RegionTree, bounds: dict[str, tuple[float, float]]) -> Iterator[str]:
        if not isinstance(node, Split):
            yield ", ".join(_between(name, *ends) for name, ends in bounds.items())
            return
        used, threshold, sides = np.flatnonzero(node.on), node.threshold, [node.below, node.above]
        if len(used) == 1:
            name, threshold = signals[used[0]], threshold / node.on[used[0]]
            rising = node.on[used[0]] > 0
        else:
            name, rising = mixtures.setdefault(node.on, f"z{len(mixtures) + 1}"), True
        low, high = bounds.get(name, (-math.inf, math.inf))
        halves = [(low, min(high, threshold)), (max(low, threshold), high)]
        for side, ends in zip(sides, halves if rising else halves[::-1], strict=True):
            yield from places(side, bounds | {name: ends})

    rows = list(zip(places(model.tree, {}), model.regions, strict=True))[:_MOST_REGIONS]
    width = max(len(place) for place, _ in rows)
    lines = [f"  region  {'where':<{width}}  time constants"]
    for number, (place, region) in enumerate(rows, 1):
        lines.append(f"  {number:6}  {place:<{width}}  {_modes(region, model.period)}")
    more = len(model.regions) - len(rows)
    return lines + [f"  and {more} more; `plantfit report` draws them all"] * bool(more)


def _between(name: str, low: float, high: float) -> str:
    if math.isinf(low) or math.isinf(high):
        return f"{name} < {high:.3g}" if math.isinf(low) else f"{name} > {low:.3g}"
    return f"{low:.3g} < {name} < {high:.3g}"


def _modes(region: Region, period: float) -> str:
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


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
