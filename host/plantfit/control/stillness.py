"""The guard against a reading that stands still while the model says that it should move."""

from typing import Any, cast

import numpy as np

from plantfit.blocks.affine import Affine, Signal, affine
from plantfit.blocks.curves import Curve
from plantfit.blocks.program import switch
from plantfit.control.load_estimate import LoadEstimate
from plantfit.control.specification import span
from plantfit_wire import faults

# Shares of the full drive
_CREDIT = 0.07  # The change of load that a move of the reading vouches for in advance
_PINNING = 0.15  # A load that is tested while the drive is at its limit
_EASING = 0.3  # By how much that test takes the drive off

_OFF_SIDE = 3  # Times the trip's area, on the side where the drive can only go off
_TEST = 3, 7, 7.5, 100  # When it starts, is full, fails and is repeated, in answer times
_PROBE = 0.4, 0.65, 0.8  # Shares of the trip's area where the probe starts, steepens and is full


class Stillness:
    def __init__(self, seen: LoadEstimate) -> None:
        self._seen, self._ports, self._settings = seen, seen.ports, seen.settings
        self._program, full = seen.program, seen.settings.full
        self.unprobed = seen.program.signal("unprobed drive", *seen.settings.limits)
        self.probe = seen.program.signal("probe", -2 * full, 2 * full)

    def stages(self) -> list[Any]:
        """A load that changes while the reading stands still is a frozen sensor, or a jam.

        A load that creeps looks the same, as the feedback hides it. So before the trip the drive
        is pushed further the same way, until the reading moves or the drive is full.
        """
        program, settings, probe = self._program, self._settings, self.probe
        full, area = settings.full, max(settings.answer_area, settings.full * settings.knock_time)
        start, knee = (share * settings.answer_area for share in _PROBE[:2])
        gentle = _CREDIT * full * settings.answer_area / area
        push = Curve((start, knee, _PROBE[2] * area), (0.0, gentle, 2 * full))
        suspicions = {sign: program.signal(f"suspicion {sign:+}", 0, 4 * area) for sign in (-1, 1)}
        # The more suspicion, the more travel it takes: the filter runs on after a reading stops.
        proven = self._seen.travel - (suspicions[-1] + suspicions[1]) * (
            2.2 * settings.proof / area
        )
        proven -= settings.proof / 4
        tests, easing = zip(*(self._load_test(sign, proven) for sign in (-1, 1)), strict=True)
        eased = easing[0] - easing[1]

        def pushing(sign: int, suspicion: Signal) -> Any:
            return push.tree(suspicion, lambda line, _: {probe: line * sign + eased})

        stages, probing = [*tests], cast(Any, {probe: eased})
        for sign, suspicion in suspicions.items():
            stages.append(self._suspecting(sign, suspicion, area, proven))
            probing = switch(suspicion, start, probing, pushing(sign, suspicion))
        return [*stages, switch(proven, 0.0, probing, {probe: 0.0, self._seen.travel: 0.0})]

    def _suspecting(self, sign: int, suspicion: Signal, area: float, proven: Affine) -> Any:
        """Sum the load beyond what was accepted when the reading last proved itself alive."""
        settings, drive, full = self._settings, self._ports.drive, self._settings.full
        load, mean, credit = self._seen.load * sign, self._seen.mean_load * sign, _CREDIT * full
        accepted = self._program.signal(f"accepted load {sign:+}", 0, 2 * full)
        if not self._seen.can_push(sign):  # The probe is weak that way, and the drive ends up off.
            area *= _OFF_SIDE
        tripped = self._program.signal("unanswered", -8 * full, area, fault=faults.NO_RESPONSE)
        fading = {accepted: accepted + (mean - accepted) * (settings.averaging / 2)}

        def summing(allowed: float) -> Any:
            rows = dict.fromkeys((suspicion, tripped), suspicion + load - accepted - allowed)
            return switch(accepted - mean, 0.0, rows, {**rows, **fading})

        still = summing(settings.drift)
        if self._seen.can_push(sign):
            # At its limit the drive cannot probe, so only a larger change of load counts.
            still = switch(
                drive * sign, self._seen.limit(sign), still, summing(settings.drift + credit)
            )
        else:
            # With the drive off a plant may lie on a stop, as an empty tank does.
            data, way = settings.data, sign * np.sign(settings.full_speed)
            edge = way * data[int(way > 0)] - 0.1 * span(data)
            lying = {suspicion: 0.0, accepted: mean}
            still = switch(self._ports.measured * way, edge, still, lying)
        # A probe that was needed, and had room to act, shows that the mean lags a large load.
        alive: list[Any] = [{suspicion: 0.0, accepted: mean + times * credit} for times in (1, 4)]
        # One sign of life earns one credit: a sensor that freezes in mid-move gives a few more.
        # A move against a drive that has room to answer earns less: that is how a sensor fails.
        against, along = ({suspicion: 0.0, accepted: accepted + credit * k} for k in (0.25, 1))
        earned = switch(self._seen.progress(sign), settings.proof / 100, against, along)
        earned = switch(drive * sign, self._seen.limit(sign), earned, along)
        alive[0] = switch(accepted - mean, 0.0, earned, alive[0])
        probed = switch((drive - self.unprobed) * sign, credit / 20, *alive)
        return switch(self._seen.started, 0.5, {accepted: load}, switch(proven, 0.0, still, probed))

    def _load_test(self, sign: int, proven: Affine) -> tuple[Any, Affine]:
        """A sensor that has drifted to a stop explains any load. So ease off, and see it move.

        Gives the stage, and by how much the drive is to be eased.
        """
        program, settings, full = self._program, self._settings, self._settings.full
        if not (settings.eases and self._seen.can_push(sign)):
            return {}, affine(0.0)
        start, whole, failed, again = _TEST
        age = program.signal(f"age of load {sign:+}", -again - 1, failed, fault=faults.NO_RESPONSE)
        eased = program.signal(f"easing {sign:+}", 0, _EASING * full)
        older = {age: age + 1 / (max(settings.answer_time, settings.knock_time) + settings.lag)}
        answer = program.signal(f"answer to easing {sign:+}", 0, 8 * settings.proof)
        testing = {
            **older,
            eased: (age - start) * (_EASING * full / (whole - start)),
            answer: answer + self._seen.progress(-sign),
        }
        doubted = switch(proven, 0.0, older, switch(age, 0.0, older, {age: 0.0}))
        free, pinned = (
            {age: 0.0}
            if share is None
            else switch(self._seen.mean_load * sign, share * full, {age: 0.0}, doubted)
            for share in (settings.doubted_load, _PINNING)
        )
        waiting = switch(self._ports.drive * sign, self._seen.limit(sign), free, pinned)
        # It takes more than the last of a drift.
        judged = switch(
            answer, 1.5 * settings.proof, testing, {age: -again, eased: 0.0, answer: 0.0}
        )
        return switch(age, start, waiting, judged), affine(eased)
