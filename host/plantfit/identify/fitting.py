"""One call from records to a model."""

from dataclasses import replace

import numpy as np

from plantfit.identify.linear.estimate import estimate
from plantfit.identify.linear.search import Choices
from plantfit.identify.statistics import white_level
from plantfit.models.evidence import Evidence
from plantfit.models.simulation import trajectory
from plantfit.records.record import Record


def fit(records, method="auto", progress=None, **options):
    records = [records] if isinstance(records, Record) else list(records)
    r = records[0]
    found = estimate(
        records,
        Choices(
            range(1, 9),
            range(int("closed_loop" in r.info), 10**6),
            range(3),
            r.info.get("motion") == "position",
        ),
        bool(r.info.get("closed_loop")),
    )
    score = found.score
    ev = Evidence(
        "linear",
        score.fit_percent,
        score.rmse,
        white_level(found.final.errors),
        score.fit_percent < 50,
        details={
            "standard_errors": found.standard_errors(r.period),
            "s": str(found.final.structure),
        },
    )
    span = lambda v: (float(np.nanmin(v)), float(np.nanmax(v)))
    model = found.transfer().model(
        r.period,
        input=r.input,
        output=r.output,
        input_range=span(r.u),
        output_range=span(r.y),
        evidence=ev,
    )
    x = trajectory(model, np.nan_to_num(r.u), r.y[:2000])
    return replace(model, state_range=np.column_stack([x.min(0), x.max(0)]))
