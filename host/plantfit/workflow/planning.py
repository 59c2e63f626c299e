"""Choosing an experiment's period, hold and length from a short probe."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from plantfit.device.preparing import capacity
from plantfit.errors import FitError, RigError
from plantfit.identify.advice import advise
from plantfit.tables.linking import Plan, link, open_loop
from plantfit.units import seconds, time_text
from plantfit.workflow.connecting import RigLike, Where, opened
from plantfit.workflow.recording import levels, record

# Pulses of growing width, in samples, show quick and slow responses in one short run.
_PULSES = np.repeat([0, 1, -1, 1, -1, 1, -1], [10, 5, 5, 20, 20, 120, 120])
_ROUNDS = 5
_LONGEST_PROBE_PERIOD = 5.0


@dataclass(frozen=True)
class RecordingPlan:
    """Give `settings` to `record`."""

    settings: dict[str, Any]
    duration: float
    reason: str

    def __str__(self) -> str:
        return f"{self.reason}\nThe recording will take {time_text(self.duration)}."


def plan_recording(board: Where = None, *, rig: RigLike = None, **given: Any) -> RecordingPlan:
    """Choose an experiment's period, hold and duration from a short probe of the plant.

    The probe has half the experiment's amplitude, and runs under the rig's guards.

    Args:
        board: An open board, or anything that `connect` takes.
        rig: The rig or its file; by default as for `connect`.
        given: Options for `record`, which the plan keeps.

    Returns:
        A `RecordingPlan`, with `settings` for `record`, the `duration` in seconds and the `reason`.

    >>> sorted(plantfit.plan_recording("emulator:rc").settings)
    ['duration', 'hold', 'period']
    """
    given = {key: value for key, value in given.items() if value is not None}
    if "under" in given:
        raise RigError("--auto probes the plant open loop, so it cannot go with --under.")
    with opened(board, rig) as reached:
        wired = reached.rig()
        centre, amplitude = levels(wired, given.get("centre"), given.get("amplitude"))
        period = seconds(given.get("period", wired.period))
        idle = link(open_loop(wired, period), wired, Plan())
        shortest = 3 * capacity(reached, idle).least_streamed_period()
        values = (centre + amplitude / 2 * _PULSES).tolist()
        for rounds_left in reversed(range(_ROUNDS)):
            try:
                advice = advise(record(reached, period=period, values=values), shortest)
            except FitError:
                period *= 8
                if not rounds_left or period > _LONGEST_PROBE_PERIOD:
                    raise
                continue
            if advice.settled or 0.5 < advice.period / period < 2:
                break
            period = min(advice.period, _LONGEST_PROBE_PERIOD)
    settings = {"period": advice.period, "hold": advice.hold * advice.period, **given}
    if "samples" not in settings:
        settings.setdefault("duration", advice.duration)
    duration = settings.get("duration") or settings["samples"] * seconds(settings["period"])
    return RecordingPlan(settings, seconds(duration), advice.reason)
