"""One call from records to a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.arx_model import fit_arx
from plantfit.identify.diagnosis import integrates
from plantfit.identify.feedback import refuse_without_excitation
from plantfit.identify.linear.kernel import regressors
from plantfit.identify.linear_model import choices_for, fit_linear
from plantfit.identify.polytopic.balance import NO_MASS, SLIDING_DELAY, mass_in
from plantfit.identify.screening import as_records, resolution, screened, span
from plantfit.identify.verdict import judged, with_ranges
from plantfit.models.model import Model, require_siso
from plantfit.records.record import Record
from plantfit.units import seconds

Progress = Callable[[str], None]


def fit(
    records: Record | Sequence[Record],
    method: str = "auto",
    *,
    progress: Progress | None = None,
    **options: Any,
) -> Model:
    """Identify one model from one or more records of the same plant and period.

    "auto" finds the best linear model, then a polytopic one if that is clearly better on held-out
    data; "linear" stops at the first. Both choose whatever is not given of: `order` (or
    `max_order`), `delay` in samples, `integrator` and `closed_loop`. `rest_input` is the input
    before the log. "auto" also takes `max_regions` and `tick_budget`.

    "arx" is plain least squares, with `na` (2) past outputs, `nb` (2) inputs from `delay` (1)
    samples back, and a constant term unless `offset` is False.

    "segregate-ls" and "segregate-ekf" are Tebbens's boxes. They take `accuracy`, `states` and
    `max_regions`, and the second `Q`, `R` and `P0`.

    `progress` is called with a few words at each stage. Read `model.evidence` for the held-out
    score and the findings; data that can give no model raise FitError.
    """
    if method not in _METHODS:
        raise FitError(f"There is no method {method!r}. Choose from {', '.join(_METHODS)}.")
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := given.keys() - _OPTIONS[method]:
        name = min(unknown)
        owners = [other for other in _METHODS if name in _OPTIONS[other]]
        remedy = (
            f"It belongs to {' and '.join(owners)}."
            if owners
            else f"It takes {', '.join(sorted(_OPTIONS[method]))}."
        )
        raise FitError(f"The method {method} has no option {name}. {remedy}")
    for name in given.keys() & _WHOLE:
        if not isinstance(given[name], int | np.integer):
            raise FitError(f"{name} must be a whole number, not {given[name]!r}.")
    if "tick_budget" in given:
        given["tick_budget"] = seconds(given["tick_budget"])
    checked = as_records(records)
    require_siso(checked[0], "fit")
    low, high = span([record.y for record in checked])
    if low == high:
        raise FitError(
            f"The output is {low:g} in every sample. Check the sensor and the column, or raise "
            "the amplitude."
        )
    say = progress or (lambda _: None)
    if progress and not any(Path(str(regressors.stats.cache_path)).glob("kernel.*.nbi")):
        say("Compiling, once after installing: a few seconds")
    model = _METHODS[method](checked, say, **given)
    own = dict.fromkeys(finding for record in checked for finding in record.findings)
    evidence = replace(model.evidence, findings=(*own, *model.evidence.findings))
    limits: dict[str, Any] = {
        name: checked[0].info.get(name) for name in ("input_limits", "output_limits")
    }
    return replace(model, evidence=evidence, **limits)


def _arx(
    records: list[Record],
    say: Progress,
    na: int = 2,
    nb: int = 2,
    delay: int = 1,
    offset: bool = True,
) -> Model:
    return with_ranges(fit_arx(records, na, nb, delay, bool(offset)), records)


def _linear(records: list[Record], say: Progress, **options: Any) -> Model:
    return _auto(records, say, max_regions=1, **options)


def _auto(
    records: list[Record],
    say: Progress,
    order: int | None = None,
    max_order: int | None = None,
    delay: int | None = None,
    integrator: bool | None = None,
    closed_loop: bool | None = None,
    rest_input: float | None = None,
    max_regions: int | None = None,
    tick_budget: float | None = None,
) -> Model:
    notes = []
    for i, record in enumerate(records):
        records[i], repairs = screened(record, rest_input)
        notes += repairs
    moving = [len(set(span([record.u]))) > 1 for record in records]
    if not any(moving) and all(span([r.u])[0] == r.info["rest_input"] for r in records):
        raise FitError(
            "Too little excitation: the input never changes. Record a step or a PRBS or, if the "
            "input stepped just before the log, give its earlier value with --rest-input."
        )
    if closed_loop is not False:
        refuse_without_excitation(records)
    say("Choosing the order and the delay")
    choices = choices_for(records, order, max_order, delay, integrator)
    mass = NO_MASS if integrator is False else mass_in(records)
    choices = replace(choices, coasts=mass.coasts or (choices.moves and not mass.slides))
    sliding = mass.slides and max_regions != 1
    if sliding:  # The linear model is then only a yardstick: keep it quick.
        choices = replace(choices, orders=choices.orders[:3], delays=choices.delays[:SLIDING_DELAY])
    linear, unclipped = fit_linear(records, choices, closed_loop)
    linear = with_ranges(linear, records, rescale=True)
    linear = replace(
        linear, evidence=replace(linear.evidence, findings=(*notes, *linear.evidence.findings))
    )
    model = judged(linear, unclipped)
    found = [*model.evidence.findings, *(f for record in records for f in record.findings)]
    codes = {finding.code for finding in found}
    if max_regions == 1 or not any(moving) or not (sliding or _may_be_nonlinear(model, codes)):
        return model
    from plantfit.identify.polytopic.growth import grow

    # A limit that leaves a linear plant behind is the sensor's, and no part of the model.
    used = records if codes & {"nonlinear", "correlated-residuals"} else unclipped
    grown = grow(
        used,
        linear,
        max_regions=max_regions,
        tick_budget=tick_budget,
        mass=mass,
        progress=say,
    )
    if grown is linear:
        return model
    return judged(replace(grown, resolution=max(map(resolution, records))), used)


def _may_be_nonlinear(linear: Model, codes: set[str]) -> bool:
    """Regions can imitate drift, jitter and fed-back noise, so those need a sign of a real bend."""
    evidence = linear.evidence
    if evidence.details["exact"] or "lost-sign" in codes:
        return False
    if "nonlinear" in codes or integrates(linear):
        return True
    # A mode that outlasts the record adds a dead zone's errors up to what looks like drift.
    otherwise_good = (evidence.short_term_fit_percent or 0) > 85 and "short" not in codes
    return not (evidence.closed_loop or (otherwise_good and codes & {"drift", "jitter"}))


def _segregating(estimator: str) -> Callable[..., Model]:
    def method(records: list[Record], say: Progress, **options: Any) -> Model:
        from plantfit.identify.segregation import segregate

        return judged(segregate(records, estimator, progress=say, **options), records)

    return method


_METHODS: dict[str, Callable[..., Model]] = {
    "auto": _auto,
    "linear": _linear,
    "arx": _arx,
    "segregate-ls": _segregating("ls"),
    "segregate-ekf": _segregating("ekf"),
}
_OPTIONS = {name: set(list(signature(_METHODS[name]).parameters)[2:]) for name in ("auto", "arx")}
_OPTIONS["linear"] = _OPTIONS["auto"] - {"max_regions", "tick_budget"}
_OPTIONS["segregate-ls"] = {"accuracy", "states", "max_regions"}
_OPTIONS["segregate-ekf"] = _OPTIONS["segregate-ls"] | {"Q", "R", "P0"}
_WHOLE = {"na", "nb", "delay", "order", "max_order", "max_regions"}
