"""Sensors and drives, as a rig file names them. docs/rig-file.md describes each key."""

import math
from bisect import bisect_right
from typing import Annotated, Any, ClassVar, Literal

import msgspec

type Positive = Annotated[float, msgspec.Meta(gt=0, le=1e12)]
type Number = Annotated[float, msgspec.Meta(ge=-1e12, le=1e12)]
type Pin = Annotated[int, msgspec.Meta(ge=0, le=255)] | str
type Time = Positive | str
type Pair = tuple[Number, Number]
type Identifier = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*(\.[A-Za-z_]\w*)*$")]
type Missed = Annotated[int, msgspec.Meta(ge=0, le=100)]

LEAST_MODULE_PERIOD = 0.02  # The board's main loop comes round every 10 ms.
ADC_VOLTS = 3.3
TOP = 65535  # A full reading of an ADC, and the level of a full drive
_KELVIN = 273.15
_IN_A_TURN = {"rad": math.tau, "deg": 360.0, "turn": 1.0}
_IN_A_TURN_A_SECOND = {"rad/s": math.tau, "deg/s": 360.0, "turn/s": 1.0, "rpm": 60.0}


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of a rig file."""


class Limits(Section, frozen=True, kw_only=True):
    min: Number | None = None
    max: Number | None = None
    max_speed: Positive | None = None
    response_time: Time | None = None
    response_change: Positive | None = None


def along(points: list[tuple[float, float]], x: float) -> float:
    """The straight line through the nearest two of the sorted points, extended at both ends."""
    index = min(max(bisect_right(points, (x, math.inf)), 1), len(points) - 1)
    (x0, y0), (x1, y1) = points[index - 1 : index + 1]
    return y0 + (y1 - y0) * (x - x0) / (x1 - x0)


class Analogue(Section, frozen=True, kw_only=True, tag_field="kind"):
    pin: Pin
    oversample: Literal[1, 2, 4, 8, 16] = 1

    @property
    def pins(self) -> list[Pin]:
        return [self.pin]

    def driver(self) -> dict[str, Any]:
        return {"kind": "adc", "pin": self.pin, "oversample": self.oversample}


class Adc(Analogue, frozen=True, kw_only=True, tag="adc"):
    """`calibration` is two or more pairs of (volts at the pin, value)."""

    name: str = "voltage"
    unit: str = "V"
    calibration: tuple[Pair, ...] = ((0.0, 0.0), (ADC_VOLTS, ADC_VOLTS))
    valid: Pair | None = None

    def __post_init__(self) -> None:
        volts, values = zip(*sorted(self.calibration) or [(0, 0)], strict=True)
        monotonic = list(values) in (sorted(values), sorted(values, reverse=True))
        if len(volts) < 2 or min(len(set(volts)), len(set(values))) < len(volts) or not monotonic:
            raise ValueError(
                "calibration needs two or more [volts, value] pairs, rising or falling"
            )

    def volts(self, value: float) -> float:
        return along(sorted((y, x) for x, y in self.calibration), value)

    def curve(self) -> list[tuple[float, float]]:
        return sorted(self.calibration)


class Thermistor(Analogue, frozen=True, kw_only=True, tag="thermistor"):
    """An NTC thermistor in a divider across the ADC's supply."""

    name: str = "temperature"
    unit: Literal["degC"] = "degC"
    r25: Positive = 10_000.0
    beta: Positive = 3950.0
    series: Positive = 10_000.0
    to: Literal["ground", "supply"] = "ground"
    valid: Pair = (-10.0, 150.0)

    def __post_init__(self) -> None:
        if not -100 <= self.valid[0] < self.valid[1] <= 1000:
            raise ValueError("valid must be a rising pair between -100 and 1000")
        if not all(0.003 < self.volts(end) / ADC_VOLTS < 0.997 for end in self.valid):
            raise ValueError(
                "at one end of valid the reading cannot be told from an open or shorted sensor; "
                "narrow valid, or change the series resistor"
            )

    def volts(self, value: float) -> float:
        ohms = self.r25 * math.exp(self.beta * (1 / (value + _KELVIN) - 1 / (25 + _KELVIN)))
        return ADC_VOLTS * (ohms if self.to == "ground" else self.series) / (ohms + self.series)

    def curve(self) -> list[tuple[float, float]]:
        """Points of (volts, value), close enough for straight lines to be within 0.03 degrees."""

        def between(low: float, high: float) -> list[float]:
            middle = (low + high) / 2
            line = sorted([(self.volts(low), low), (self.volts(high), high)])
            if abs(along(line, self.volts(middle)) - middle) < 0.03:
                return [low]
            return between(low, middle) + between(middle, high)

        return sorted((self.volts(t), t) for t in [*between(*self.valid), self.valid[1]])


class Encoder(Section, frozen=True, kw_only=True, tag_field="kind", tag="encoder"):
    """A quadrature encoder. The unit says whether it measures position or speed."""

    pin_a: Pin
    pin_b: Pin
    counts_per_turn: Positive
    name: str = "angle"
    unit: Literal["rad", "deg", "turn", "rad/s", "deg/s", "turn/s", "rpm"] = "rad"
    reverse: bool = False

    @property
    def pins(self) -> list[Pin]:
        return [self.pin_a, self.pin_b]

    @property
    def measures_speed(self) -> bool:
        return self.unit in _IN_A_TURN_A_SECOND

    def per_count(self, period: float) -> float:
        turns = (-1 if self.reverse else 1) / self.counts_per_turn
        if self.measures_speed:
            return turns * _IN_A_TURN_A_SECOND[self.unit] / period
        return turns * _IN_A_TURN[self.unit]

    def driver(self) -> dict[str, Any]:
        return {"kind": "encoder", "pin_a": self.pin_a, "pin_b": self.pin_b}


class ModuleSensor(Section, frozen=True, kw_only=True, tag_field="kind", tag="module"):
    """The user's own function. To the table it is a 20-bit converter, a little past `valid`."""

    module: Identifier
    function: Identifier = "read"
    name: str = "reading"
    unit: str = ""
    valid: Pair
    resolution: Positive | None = None
    missed: Missed = 3
    oversample: ClassVar[int] = 16

    def __post_init__(self) -> None:
        if not self.valid[0] < self.valid[1]:
            raise ValueError("valid must rise")

    @property
    def pins(self) -> list[Pin]:
        return []

    def curve(self) -> list[tuple[float, float]]:
        low, high = self.valid
        margin = (high - low) / 50
        return [(0.0, low - margin), (ADC_VOLTS, high + margin)]

    def driver(self) -> dict[str, Any]:
        (_, low), (_, high) = self.curve()
        top = self.oversample * TOP
        own = {"module": self.module, "function": self.function, "missed": self.missed}
        return {"kind": "module", **own, "low": low, "per_unit": top / (high - low), "top": top}


class Drive(Section, frozen=True, kw_only=True, tag_field="kind"):
    """`range` is the drive's value when fully off (or fully reversed) and when fully on."""

    name: str = "drive"
    unit: str = ""
    range: Pair
    min: Number | None = None
    max: Number | None = None
    safe: Number | None = None

    def __post_init__(self) -> None:
        low, high = self.range
        if not low < high:
            raise ValueError("range must rise")
        if not low <= self.limits[0] < self.limits[1] <= high:
            raise ValueError("min must be below max, and both within range")
        if not low <= self.safe_value <= high:
            raise ValueError("safe must be within range")

    @property
    def zero_level(self) -> int:
        """The level at which the pins rest: the middle one, for a bridge."""
        return TOP if isinstance(self, Bridge | BridgeWithDirection) else 0

    @property
    def pins(self) -> list[Pin]:
        return [value for key, value in msgspec.structs.asdict(self).items() if "pin" in key]

    @property
    def limits(self) -> tuple[float, float]:
        low, high = self.range
        return low if self.min is None else self.min, high if self.max is None else self.max

    @property
    def safe_value(self) -> float:
        if self.safe is not None:
            return self.safe
        return self.value(TOP) if self.zero_level else min(self.range[1], max(self.range[0], 0.0))

    @property
    def safe_share(self) -> float:
        """The safe output as the pins see it: a share of full, with a sign for a bridge."""
        return (self.level(self.safe_value) - self.zero_level) / TOP

    @property
    def rest(self) -> float:
        """The nearest to safe that a run may drive."""
        low, high = self.limits
        return min(high, max(low, self.safe_value))

    @property
    def per_level(self) -> float:
        return (self.range[1] - self.range[0]) / (TOP + self.zero_level)

    def level(self, value: float) -> int:
        return round((value - self.range[0]) / self.per_level)

    def value(self, level: float) -> float:
        share = level / (TOP + self.zero_level)
        return self.range[0] + share * (self.range[1] - self.range[0])

    def driver(self) -> dict[str, Any]:
        own = {
            k: v for k, v in msgspec.to_builtins(self).items() if k not in Drive.__struct_fields__
        }
        return {**own, "safe": self.level(self.safe_value)}


type Frequency = Annotated[int, msgspec.Meta(ge=10, le=1_000_000)]


class Pwm(Drive, frozen=True, kw_only=True, tag="pwm"):
    pin: Pin
    frequency: Frequency = 20_000
    invert: bool = False


class Dac(Drive, frozen=True, kw_only=True, tag="dac"):
    pin: Pin


class Relay(Drive, frozen=True, kw_only=True, tag="relay"):
    pin: Pin
    window: Annotated[float, msgspec.Meta(ge=0.2, le=600)] = 2.0
    invert: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.safe_value not in self.range:
            raise ValueError("safe must be one end of range, since a relay rests open or closed")


class Bridge(Drive, frozen=True, kw_only=True, tag="bridge"):
    pin_a: Pin
    pin_b: Pin
    frequency: Frequency = 20_000


class BridgeWithDirection(Drive, frozen=True, kw_only=True, tag="bridge_dir"):
    pin: Pin
    direction_pin: Pin
    frequency: Frequency = 20_000


class Servo(Drive, frozen=True, kw_only=True, tag="servo"):
    """A hobby servo or an ESC. `pulse_us` is the pulse's width at the two ends of `range`."""

    pin: Pin
    pulse_us: tuple[Positive, Positive] = (1000.0, 2000.0)
    frequency: Annotated[int, msgspec.Meta(ge=10, le=4000)] = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pulse_us[0] == self.pulse_us[1] or max(self.pulse_us) * self.frequency >= 1e6:
            raise ValueError("pulse_us needs two different widths, each shorter than a cycle")


class ModuleDrive(Drive, frozen=True, kw_only=True, tag="module"):
    """The user's own function, which takes a value in `range`."""

    module: Identifier
    function: Identifier = "write"
    missed: Missed = 3

    def driver(self) -> dict[str, Any]:
        return super().driver() | {"range": self.range}


type AnySensor = Adc | Thermistor | Encoder | ModuleSensor
type AnyDrive = Pwm | Dac | Relay | Bridge | BridgeWithDirection | Servo | ModuleDrive
# Those that the board's main loop must attend to, and those that the tick reaches through Python
SERVICED = Relay, ModuleSensor, ModuleDrive
THROUGH_PYTHON = *SERVICED, Dac, Servo
