"""A model in words."""

import math
from collections.abc import Iterable

import numpy as np

from plantfit.models.linear import difference_equation
from plantfit.models.model import Model
from plantfit.models.physical import Quantity, physical
from plantfit.records.record import Finding
from plantfit.units import time_text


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
    evidence = model.evidence
    if evidence.fit_percent is not None and evidence.rmse is not None:
        error = f"RMSE {evidence.rmse:.3g} {model.output.unit}".rstrip()
        lines += ["", f"Free-run fit on held-out data: {evidence.fit_percent:.1f}% ({error})"]
        short_term = evidence.details.get("short_term_fit_percent") or 0
        if short_term > max(evidence.fit_percent + 20, 60):
            lines.append(
                f"The error is mostly slow: quicker changes are fitted to {short_term:.0f}%"
            )
    return "\n".join([*lines, *finding_lines(evidence.findings)])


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


def _value(quantity: Quantity) -> str:
    error = f" +- {1.96 * quantity.error:.2g} (95%)" if np.isfinite(quantity.error) else ""
    return f"{quantity.value:.5g} {quantity.unit}".rstrip() + error


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
