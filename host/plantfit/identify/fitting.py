"""One call from records to a model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from plantfit.errors import FitError
from plantfit.identify.arx_model import fit_arx
from plantfit.identify.feedback import refuse_without_excitation
from plantfit.identify.methods.transfer.search import HIGHEST_ORDER
from plantfit.identify.problem import MOST_REGIONS, MOST_STATES, Problem
from plantfit.identify.screening import as_records, screened, span
from plantfit.identify.search import best_model
from plantfit.identify.sensitivity import run_segment
from plantfit.identify.verdict import judged, with_ranges
from plantfit.models.model import Model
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

    Args:
        records: A `Record`, or a list of them with the same channels.
        method: "auto" chooses among linear and polytopic models on held-out data, and "linear"
            among the linear ones. Both take several channels, and unstable plants that were
            recorded under feedback. "arx" is plain least squares for a single loop.
            "segregate-ls" and "segregate-ekf" are Tebbens's boxes, for one output.
        progress: Called with a few words at each stage.
        options: What is left out is chosen from the data.

            For "auto" and "linear": `order`, the number of states, up to 32, or `max_order`;
            `delay` in samples; `integrator` and `closed_loop`, True or False; `rest_input`, the
            input before the log. For "auto" also `max_regions`, and `tick_budget`, the board's
            seconds for one step.

            For "arx": `na` (2) past outputs, `nb` (2) inputs from `delay` (1) samples back, and a
            constant term unless `offset` is False.

            For Tebbens's methods: `accuracy`, `states` and `max_regions`, and for the filter `Q`,
            `R` and `P0`.

    Returns:
        A `Model`. Its `evidence` has the held-out score and the findings. Data that can give no
        model raise a `PlantfitError`.

    >>> u = np.repeat(np.random.default_rng(0).choice([0.0, 1.0], 60), 10)
    >>> y = plantfit.from_continuous([2], [0.5, 1], period=0.1).simulate(u)
    >>> model = plantfit.fit(plantfit.Record(u, y, period=0.1))
    >>> round(model.gain(), 3), round(model.physical()["time_constant"].value, 3)
    (2.0, 0.5)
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
    for i, channel in enumerate(checked[0].outputs):
        low, high = span([record.Y[:, i] for record in checked])
        if low == high:
            name = "" if checked[0].siso else f" {channel.name}"
            raise FitError(
                f"The output{name} is {low:g} in every sample. Check the sensor and the column, "
                "or raise the amplitude."
            )
    say = progress or (lambda _: None)
    if progress and not any(Path(str(run_segment.stats.cache_path)).glob("sensitivity.*.nbi")):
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
    moving = [bool(np.any(np.nanmax(r.U, axis=0) > np.nanmin(r.U, axis=0))) for r in records]
    if not any(moving) and all(
        not r.siso or np.nanmax(r.u) == r.info["rest_input"] for r in records
    ):
        raise FitError(
            "Too little excitation: the input never changes. Record a step or a PRBS or, if the "
            "input stepped just before the log, give its earlier value with --rest-input."
        )
    if closed_loop is not False and records[0].siso:
        refuse_without_excitation(records)
    highest = order or max_order or MOST_STATES
    if not 1 <= highest <= MOST_STATES or order == 0 or (delay or 0) < 0:
        raise FitError(f"Give an order from 1 to {MOST_STATES} and a delay from 0.")
    if delay and delay > max(map(len, records)) - 10:
        raise FitError(f"A delay of {delay} samples leaves nothing to fit. Record for longer.")
    max_regions = MOST_REGIONS if max_regions is None else max_regions
    if max_regions < 1 or (tick_budget is not None and not tick_budget > 0):
        raise FitError("The number of regions and the tick budget must be above zero.")
    if integrator and not (records[0].siso and (order or 1) <= HIGHEST_ORDER):
        raise FitError(
            f"An exact integrator needs one input, one output and at most {HIGHEST_ORDER} poles. "
            "Leave that option out: the fit then puts a pole as near to 1 as the data do."
        )
    stated = [record.info["closed_loop"] for record in records if "closed_loop" in record.info]
    # A board reads before it writes, and a lone step cannot tell a direct term from the offset.
    earliest = int(bool(stated or closed_loop or not all(moving)))
    problem = Problem(
        records,
        range(order or 1, highest + 1),
        range(earliest, max(map(len, records))) if delay is None else range(delay, delay + 1),
        integrator,
        any(stated) if stated and closed_loop is None else closed_loop,
        max_regions,
        tick_budget,
        say,
    )
    model, used = best_model(problem)
    findings = (*notes, *model.evidence.findings)
    model = replace(model, evidence=replace(model.evidence, findings=findings))
    return judged(model, used)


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
