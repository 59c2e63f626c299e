"""Test signals, as steps of a program: the board makes them itself, at any length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from plantfit.blocks.affine import Signal, dot
from plantfit.blocks.program import Play, Program
from plantfit.errors import RigError

SHAPES = ("prbs", "multilevel", "step", "staircase", "chirp", "multisine", "sine", "sequence")
MAX_VALUES = 20_000

# Feedback masks that give a Galois register of 3 to 24 bits its full period of 2^n - 1.
TAPS = (
    *(0x6, 0xC, 0x14, 0x30, 0x60, 0xB8, 0x110, 0x240, 0x500, 0xE08, 0x1C80, 0x3802, 0x6000),
    *(0xD008, 0x12000, 0x20400, 0x72000, 0x90000, 0x140000, 0x300000, 0x420000, 0xE10000),
)
_TONES = 7
_STAIRS = (0, 0.5, 1, 0.5, 0, -0.5, -1, -0.5, 0)


@dataclass(frozen=True)
class Excitation:
    """A signal within centre +- amplitude, `samples` long. `hold` is in samples.

    `band` is the lowest and highest frequency in hertz of a chirp or multisine; a sine takes the
    first. A sequence plays `values` as they are.
    """

    shape: str
    centre: float
    amplitude: float
    samples: int
    hold: int = 1
    seed: int = 1
    band: tuple[float, float] | None = None
    values: Sequence[float] = ()

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise RigError(f"There is no signal {self.shape!r}. Choose from {', '.join(SHAPES)}.")
        if self.shape == "sequence" and not 0 < len(self.values) <= MAX_VALUES:
            raise RigError(
                f"A sequence needs 1 to {MAX_VALUES:,} values, not {len(self.values):,}. "
                "For a longer one, give fewer values and a longer hold."
            )
        if not np.isfinite([self.centre, self.amplitude, *self.values]).all():
            raise RigError("The signal's centre, amplitude and values must be finite numbers.")
        if self.seed < 0 or not 0 < self.hold < 1 << 30:
            raise RigError("The seed must not be negative, and the hold must be a sample or more.")

    @property
    def span(self) -> tuple[float, float]:
        if self.shape == "sequence":
            return min(self.values), max(self.values)
        return self.centre - abs(self.amplitude), self.centre + abs(self.amplitude)

    def add_to(self, program: Program, target: Signal) -> None:
        """Add the steps that set `target` each tick."""
        if self.shape in ("prbs", "multilevel"):
            self._add_random(program, target, 1 if self.shape == "prbs" else 3)
        elif self.shape == "sequence":
            program.steps.append(Play(target, tuple(self.values), self.hold))
        elif self.shape in ("step", "staircase"):
            # A step waits at the centre for a tenth of the run, to show where the plant started.
            shares = (0, *[1] * 9) if self.shape == "step" else _STAIRS
            hold = math.ceil(self.samples / len(shares))
            program.steps.append(Play(target, self._levels(shares), hold))
        elif self.shape == "chirp":
            self._add_chirp(program, target)
        else:
            self._add_sines(program, target)

    def _levels(self, shares: Sequence[float]) -> tuple[float, ...]:
        return tuple(self.centre + self.amplitude * share for share in shares)

    def _add_random(self, program: Program, target: Signal, index_bits: int) -> None:
        # The shortest register that does not repeat within the run has the flattest spectrum.
        shifts = index_bits * math.ceil(self.samples / self.hold)
        bits = min(max(shifts.bit_length(), 3), len(TAPS) + 2)
        start = int(np.random.default_rng(self.seed).integers(1, 1 << bits))
        levels = self._levels(np.linspace(-1, 1, 1 << index_bits).tolist())
        program.steps.append(Play(target, levels, self.hold, TAPS[bits - 3], start))

    def _angles(self, period: float) -> tuple[float, float]:
        """The band in radians a sample."""
        low, high = self.band or (2 / (self.samples * period), 0.1 / (self.hold * period))
        most = (0.45 if self.shape != "chirp" else 0.25) / period
        if self.band and not 0 < low <= high <= most:
            raise RigError(
                f"The frequencies of a {self.shape} must rise, and stay below {most:.4g} Hz at "
                "this period. Lower them, or shorten the period."
            )
        return 2 * math.pi * min(low, high) * period, 2 * math.pi * high * period

    def _add_sines(self, program: Program, target: Signal) -> None:
        """Coupled integrators, each using the other's newest value, oscillate without decay."""
        low, high = self._angles(program.period)
        angles, sizes, phases = np.array([low]), np.ones(1), np.zeros(1)
        if self.shape == "multisine":
            # As Tebbens advises: one large, slow sine under smaller, quicker ones.
            random = np.random.default_rng(self.seed)
            angles = np.geomspace(low, high, _TONES) * random.uniform(0.9, 1, _TONES)
            sizes, phases = np.arange(1.0, _TONES + 1) ** -0.7, random.uniform(0, math.tau, _TONES)
            ticks = random.integers(0, self.samples, 50_000)
            sizes /= np.abs(np.sin(np.outer(ticks, angles) + phases) @ sizes).max()
        sines = [program.signal("sine", -2, 2, math.sin(phase)) for phase in phases]
        self._add_sum(program, target, sizes.tolist(), sines)
        for sine, angle, phase in zip(sines, angles, phases, strict=True):
            cosine = program.signal("cosine", -2, 2, math.cos(phase + angle / 2))
            turn = 2 * math.sin(angle / 2)
            program.set({sine: sine + turn * cosine})
            program.set({cosine: cosine - turn * sine})

    def _add_chirp(self, program: Program, target: Signal) -> None:
        first, last = (2 * math.sin(angle / 2) for angle in self._angles(program.period))
        turn = program.signal("turn", 0, last * 1.001, first)
        sine, cosine = program.signal("sine", -2, 2), program.signal("cosine", -2, 2, 1)
        # The oscillator swells a little as it speeds up; start small enough for that.
        self._add_sum(program, target, [(1 - last**2 / 4) ** 0.25], [sine])
        program.set({sine: sine + program.product("sine step", turn, cosine)})
        program.set({cosine: cosine - program.product("cosine step", turn, sine)})
        program.set({turn: turn * (last / first) ** (1 / self.samples)})

    def _add_sum(
        self, program: Program, target: Signal, sizes: list[float], sines: list[Signal]
    ) -> None:
        wave = program.let("wave", dot(sizes, sines), within=(-1, 1))
        program.set({target: self.centre + self.amplitude * wave})
