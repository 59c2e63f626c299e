"""A periodic signal added to a running loop's drive, and the plant's response that it shows.

Frequencies are in radians a tick.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from plantfit.arrays import Complexes, Floats
from plantfit.blocks.curves import Curve

_SPACING = 1.13  # From one tone to the next, where the period allows


def tones(samples: int) -> NDArray[np.int_]:
    """Harmonics of a period of so many values, up to near the Nyquist frequency.

    They are odd, so what a curved plant makes of two of them falls on no third.
    """
    count = math.ceil(math.log(0.42 * samples) / math.log(_SPACING))
    return np.unique(np.geomspace(1, 0.42 * samples, count).astype(int) | 1)


def multisine(samples: int, sizes: Floats) -> Floats:
    """One period with these relative `sizes` at its tones, and a low peak, which is one."""
    harmonics, random = tones(samples), np.random.default_rng(0)
    spectra = np.zeros((60, samples // 2 + 1), dtype=complex)
    spectra[:, harmonics] = sizes * np.exp(1j * random.uniform(0, math.tau, (60, len(sizes))))
    waves = np.fft.irfft(spectra, samples)
    best: Floats = waves[abs(waves).max(axis=1).argmin()]
    return np.asarray(best / abs(best).max())


@dataclass(frozen=True, eq=False)
class Injection:
    """The drive and the readings round one setpoint, a row for each whole period.

    Each value of the signal was held for `hold` ticks. The lowest `skipped` tones say nothing.
    """

    setpoint: float
    drive: Floats
    readings: Floats
    hold: int = 1
    skipped: int = 0

    @property
    def _harmonics(self) -> NDArray[np.int_]:
        return tones(self.drive.shape[1] // self.hold)[self.skipped :]

    @property
    def frequencies(self) -> Floats:
        return np.asarray(math.tau * self._harmonics / self.drive.shape[1])

    def response(self, curve: Curve | None) -> tuple[Complexes, Floats]:
        """From the drive, or what `curve` makes of it, to the reading; and its standard error.

        The signal has nothing between its harmonics. What lies there is noise, and the transient,
        which is smooth in frequency and so can be taken out.
        """
        drive = self.drive if curve is None else curve(self.drive)
        lines = self._harmonics * len(drive)
        u, y = (np.fft.rfft(np.diff(s.ravel(), prepend=s[0, 0])) for s in (drive, self.readings))
        given, answer = (s[lines] - (s[lines - 1] + s[lines + 1]) / 2 for s in (u, y))
        response: Complexes = answer / given
        left, right = (y[lines + side] - response * u[lines + side] for side in (-1, 1))
        logs = np.pad(np.log(abs(left - right) ** 2 + 1e-300), 3, "reflect")
        noise = np.exp(np.convolve(logs, np.ones(7) / 7, "valid") / 2)
        return response, 1.15 * noise / abs(given)  # Corrects the bias of a mean of logarithms.
