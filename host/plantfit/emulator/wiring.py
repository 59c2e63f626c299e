"""What lies between the board's pins and the plant: the rig, read backwards."""

import math
import random
from typing import Any

import numpy as np

from plantfit.emulator.plant import Motion, Plant
from plantfit.errors import PlantfitError
from plantfit.rigs import parts
from plantfit.rigs.rig import Rig
from plantfit.units import counted, seconds

BREAKS = ("open", "short", "stuck", "loose", "halved", "channel", "dead", "reversed")
_ADC_TOP = 4095
_LOOSE_PERIODS = 40  # The time constant of a sensor that has fallen out
_PWM_CLOCK = 125e6


class Wiring:
    """`input` is what the plant is being given now: a list, for several drives.

    Set `broken` to one of BREAKS, which docs/emulator.md describes. "T2:open" breaks only T2.
    """

    def __init__(self, plant: Plant, rig: Rig, seed: int) -> None:
        self.rig = rig
        self._sensors, self._drives = rig.sensors, rig.drives
        self.input = self._as_given([0.0] * len(self._drives))
        self.motion = Motion(plant, self.input)
        self.broken: str | None = None
        self.error: PlantfitError | None = None
        self._gauss = random.Random(seed).gauss
        self._duty = {pin: 0.0 for drive in self._drives for pin in drive.pins}
        self._sensor_at = {pin: i for i, each in enumerate(self._sensors) for pin in each.pins}
        self._first = np.ravel(self.output(0.0)).tolist()
        if not self.error and not (
            len(self._first) == len(self._sensors) and np.size(plant.noise) in (1, len(self._first))
        ):
            raise PlantfitError(
                f"The rig has {counted(len(self._sensors), 'sensor')}, but the plant gives "
                f"{counted(len(self._first), 'output')} and {np.size(plant.noise)} for noise. "
                "Give the rig file that goes with this plant."
            )
        self._first += [0.0] * (len(self._sensors) - len(self._first))
        self._noise = np.resize(plant.noise, len(self._sensors)).tolist()
        self._last = [(0.0, value) for value in self._first]

    def require_break(self, broken: str) -> None:
        name, _, kind = broken.rpartition(":")
        if kind not in BREAKS or name not in ("", *(p.name for p in self._sensors + self._drives)):
            raise PlantfitError(
                f"break must be one of {', '.join(BREAKS)}, as in break=open@30, or "
                f"break={self._sensors[0].name}:open@30 for that sensor alone."
            )

    def _break(self, part: parts.AnySensor | parts.AnyDrive) -> str | None:
        return self.broken and self.broken.removeprefix(f"{part.name}:")

    @staticmethod
    def _as_given(values: list[float]) -> Any:
        return values[0] if len(values) == 1 else list(values)

    def output(self, time: float) -> Any:
        """The plant's true output, or outputs."""
        try:
            self.motion.advance(time)
            given: Any = self.motion.plant.output(self.motion.state)
            return self._as_given(given) if hasattr(given, "__len__") else float(given)
        except Exception as error:
            # Kept for the host: the firmware would take an exception here for its own fault.
            self.error = PlantfitError(f"The plant's equations failed: {error}")
            return self._as_given([0.0] * len(self._sensors))

    def _true(self, index: int, time: float) -> float:
        return float(self.output(time)[index] if len(self._sensors) > 1 else self.output(time))

    def _sensed(self, index: int, time: float) -> float:
        broken = self._break(self._sensors[index])
        first, (then, last) = self._first[index], self._last[index]
        if broken == "halved":
            return float(first + self._true(index, time)) / 2
        if broken == "loose":
            periods = (time - then) / seconds(self.rig.period)
            return float(first + (last - first) * math.exp(-periods / _LOOSE_PERIODS))
        if broken not in ("stuck", "channel"):
            self._last[index] = time, self._true(index, time)
        return float(self._last[index][1])

    def noise(self, index: int = 0) -> float:
        return self._gauss(0.0, self._noise[index])

    def read_adc(self, pin: parts.Pin, time: float) -> int:
        """A 12-bit conversion, on `read_u16`'s scale."""
        index = self._sensor_at.get(pin, 0)
        sensor = self._sensors[index]
        broken = self._break(sensor)
        if (
            not isinstance(sensor, parts.Adc | parts.Thermistor)
            or pin != sensor.pin
            or broken == "short"
        ):
            return 0
        value = self._sensed(index, time) + self.noise(index)
        share = 1.0 if broken == "open" else sensor.volts(value) / parts.ADC_VOLTS
        code = min(_ADC_TOP, max(0, round(share * _ADC_TOP)))
        return code << 4 | code >> 8

    def read_encoder(self, pins: list[parts.Pin], time: float) -> int:
        index = self._sensor_at.get(pins[0], 0)
        sensor = self._sensors[index]
        if not isinstance(sensor, parts.Encoder) or pins != sensor.pins:
            return 0
        per_radian = sensor.counts_per_turn / math.tau
        counts = self._sensed(index, time) / math.tau * sensor.counts_per_turn
        if self._break(sensor) == "channel":  # The other one's edges count up and down in turn.
            counts += math.floor(self._true(index, time) * per_radian / 2) % 2
        return math.floor((-counts if sensor.reverse else counts) + 0.5)

    def read_value(self, sensor: parts.ModuleSensor, time: float) -> float:
        """What the user's own function would give."""
        index = self._sensors.index(sensor)
        if self._break(sensor) in ("open", "short"):
            raise OSError(19, "ENODEV")
        value, step = self._sensed(index, time) + self.noise(index), sensor.resolution
        return round(value / step) * step if step else value

    def set_value(self, drive: parts.ModuleDrive, value: float, time: float) -> None:
        self._duty.setdefault(drive.name, math.nan)
        self.set_pin(drive.name, (value - drive.range[0]) / (drive.range[1] - drive.range[0]), time)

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
        self.apply([self._driven(drive) for drive in self._drives])

    def apply(self, values: list[float]) -> None:
        """Give each drive its value, as of the last reading."""
        self.input = self._as_given(values)
        factors = [{"dead": 0, "reversed": -1}.get(self._break(d) or "", 1) for d in self._drives]
        self.motion.drive(self._as_given([u * k for u, k in zip(values, factors, strict=True)]))

    def _driven(self, drive: parts.AnyDrive) -> float:
        duties = self._duty
        if isinstance(drive, parts.ModuleDrive):
            share = duties.get(drive.name, drive.safe_share)
        elif isinstance(drive, parts.Servo):
            (first, last), width = drive.pulse_us, 1e6 * duties[drive.pin] / drive.frequency
            share = (width - first) / (last - first) if width else drive.safe_share
        elif isinstance(drive, parts.Bridge):
            share = (1 + duties[drive.pin_a] - duties[drive.pin_b]) / 2
        elif isinstance(drive, parts.BridgeWithDirection):
            share = (1 + duties[drive.pin] * (2 * duties[drive.direction_pin] - 1)) / 2
        else:
            share = 1 - duties[drive.pin] if getattr(drive, "invert", False) else duties[drive.pin]
        low, high = drive.range
        return low + share * (high - low)
