"""A multisine for a running loop, from below its crossover to near the Nyquist frequency."""

import math
from dataclasses import dataclass

import numpy as np

from plantfit.arrays import Floats
from plantfit.blocks.excitations import Excitation
from plantfit.control.exploring import Frame
from plantfit.control.injection import Injection, multisine, tones
from plantfit.control.margins import Loop
from plantfit.control.specification import span
from plantfit.records.record import Record

_LONGEST_PERIOD = 500  # Values; a few periods must fit in a board's memory
_LOWEST = 0.85  # The period, in cycles of the bandwidth that the controller will have
_LEFT = 0.45  # Of a tone, in the drive
_SHORTEST_PERIOD = 64  # Ticks
_QUICK = 6.0, 2000  # Seconds, or at most ticks, that it plays however quick the plant
_DRIVES = 0.15, 0.3  # The least and the most for the drive's, as shares of its span


@dataclass(frozen=True, eq=False)
class Multisine:
    """Half a period to settle, and then `periods` whole ones. Each value lasts `hold` ticks."""

    wave: Floats
    periods: int
    hold: int

    @classmethod
    def suiting(
        cls, loop: Loop, bandwidth: float, frame: Frame, room: float, drive: float
    ) -> Multisine:
        """As strong as the output's `room` allows, and the drive's on either side of `drive`."""
        quick = min(_QUICK[0] / frame.period, _QUICK[1])
        ticks = max(_LOWEST * math.tau / bandwidth, quick / 2.2, _SHORTEST_PERIOD)
        hold = math.ceil(ticks / _LONGEST_PERIOD)
        samples = round(ticks / hold)
        gains = np.interp(math.tau * np.fft.rfftfreq(samples) / hold, loop.frequencies, loop.load)
        spare = min(frame.limits[1] - drive, drive - frame.limits[0]) / span(frame.limits)
        peak = np.clip(1.3 * spare, *_DRIVES) * span(frame.limits)
        wave = peak * multisine(samples, 1 / np.hypot(1, abs(gains[tones(samples)]) * peak / room))
        wobble = abs(np.fft.irfft(np.fft.rfft(wave) * gains, samples)).max()
        return cls(wave * min(1.0, room / wobble), max(2, round(quick / (samples * hold))), hold)

    @property
    def excitation(self) -> Excitation:
        values = [*self.wave[-self._lead_in :], *np.tile(self.wave, self.periods), 0.0]
        return Excitation("sequence", 0, 0, len(values) * self.hold, self.hold, values=values)

    @property
    def _lead_in(self) -> int:
        return len(self.wave) // 2

    def measured(self, setpoint: float, run: Record) -> Injection:
        """From a run that began with the signal."""
        whole = self._lead_in * self.hold + np.arange(self.periods * len(self.wave) * self.hold)
        drive, readings = (
            bridged(each)[whole].reshape(self.periods, -1) for each in (run.u, run.y)
        )
        skipped = 0
        if run.info["motion"] != "level":
            # What is left of a tone that the feedback cancels is friction's doing.
            lines = tones(len(self.wave))
            given, left = (
                abs(np.fft.rfft(each)[lines])
                for each in (np.repeat(self.wave, self.hold), drive.mean(axis=0))
            )
            skipped = int(np.argmax(left >= _LEFT * given))
        return Injection(setpoint, drive, readings, self.hold, skipped)


def bridged(values: Floats) -> Floats:
    """With straight lines across lost samples."""
    known = np.flatnonzero(np.isfinite(values))
    return np.asarray(np.interp(np.arange(len(values)), known, values[known]))
