"""What lies between the board's pins and the plant: the rig, read backwards."""

import math
import random

from plantfit.emulator.plant import Motion, Plant
from plantfit.errors import PlantfitError
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.units import seconds

BREAKS = ("open", "short", "stuck", "loose", "halved", "channel", "dead", "reversed")
_ADC_TOP = 4095
_LOOSE_PERIODS = 40  # The time constant of a sensor that has fallen out
_PWM_CLOCK = 125e6


class Wiring:
    """`input` is what the plant is being given now.

    Set `broken` to one of BREAKS, which docs/emulator.md describes.
    """

    def __init__(self, plant: Plant, rig: Rig, seed: int) -> None:
        self.motion = Motion(plant)
        self.rig = rig
        self.broken: str | None = None
        self.input = 0.0
        self.error: PlantfitError | None = None
        self._gauss = random.Random(seed).gauss
        self._duty: dict[parts.Pin, float] = dict.fromkeys(rig.drive.pins, 0.0)
        self._last_time, self._last_output = 0.0, self.output(0.0)
        self._first_output = self._last_output

    def output(self, time: float) -> float:
        """The plant's true output."""
        try:
            self.motion.advance(time)
            return float(self.motion.plant.output(self.motion.state))
        except Exception as error:
            # Kept for the host: the firmware would take an exception here for its own fault.
            self.error = PlantfitError(f"The plant's equations failed: {error}")
            return 0.0

    def _sensed(self, time: float) -> float:
        first, last = self._first_output, self._last_output
        if self.broken == "halved":
            return (first + self.output(time)) / 2
        if self.broken == "loose":
            periods = (time - self._last_time) / seconds(self.rig.period)
            return first + (last - first) * math.exp(-periods / _LOOSE_PERIODS)
        if self.broken not in ("stuck", "channel"):
            self._last_time, self._last_output = time, self.output(time)
        return self._last_output

    def noise(self) -> float:
        return self._gauss(0.0, self.motion.plant.noise)

    def read_adc(self, pin: parts.Pin, time: float) -> int:
        """A 12-bit conversion, on `read_u16`'s scale."""
        sensor = self.rig.sensor
        if isinstance(sensor, parts.Encoder) or pin != sensor.pin or self.broken == "short":
            return 0
        value = self._sensed(time) + self.noise()
        share = 1.0 if self.broken == "open" else sensor.volts(value) / parts.ADC_VOLTS
        code = min(_ADC_TOP, max(0, round(share * _ADC_TOP)))
        return code << 4 | code >> 8

    def read_encoder(self, pins: list[parts.Pin], time: float) -> int:
        sensor = self.rig.sensor
        if not isinstance(sensor, parts.Encoder) or pins != sensor.pins:
            return 0
        counts = self._sensed(time) / math.tau * sensor.counts_per_turn
        if self.broken == "channel":  # The edges of the other one count up and down in turn.
            counts += math.floor(self.output(time) / math.tau * sensor.counts_per_turn / 2) % 2
        return math.floor((-counts if sensor.reverse else counts) + 0.5)

    def set_pwm(self, pin: parts.Pin, duty: float, frequency: float, time: float) -> None:
        steps = min(65535, round(_PWM_CLOCK / frequency))
        self.set_pin(pin, round(duty * steps) / steps, time)

    def set_pin(self, pin: parts.Pin, duty: float, time: float) -> None:
        """The plant sees a PWM's average."""
        if self._duty.get(pin, duty) == duty and time:
            return
        self._duty[pin] = duty
        if self.motion.time != time:
            self.output(time)
        drive, duties = self.rig.drive, self._duty
        if isinstance(drive, parts.Bridge):
            share = (1 + duties[drive.pin_a] - duties[drive.pin_b]) / 2
        elif isinstance(drive, parts.BridgeWithDirection):
            share = (1 + duties[drive.pin] * (2 * duties[drive.direction_pin] - 1)) / 2
        else:
            share = 1 - duties[drive.pin] if getattr(drive, "invert", False) else duties[drive.pin]
        low, high = drive.range
        self.input = low + share * (high - low)
        self.motion.drive(self.input * {"dead": 0, "reversed": -1}.get(self.broken or "", 1))
