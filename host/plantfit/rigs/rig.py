"""A rig, its file, and the copy that a board keeps."""

import json
import re
import tomllib
from binascii import crc32
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from plantfit.errors import PlantfitError, RigError
from plantfit.records.channels import Channel
from plantfit.rigs import parts
from plantfit.rigs.channels import Channels, regrouped
from plantfit.rigs.parts import Limits, Number, Positive, Section, Time
from plantfit.storage import PathLike
from plantfit.units import seconds

VERSION = 2
DEFAULT_FILE = "rig.toml"
MAX_BYTES = 65536
_HELD_SIGNAL = 0.05  # Of a drive's span: the default where rough gains hold the plant
POSITION_BITS = 24
_TEMPERATURE = re.compile(r"(°|deg(rees?)?[ _.]*)?(c|f|k|celsius|fahrenheit|kelvin)", re.I)


class Experiment(Section, frozen=True, kw_only=True):
    centre: Number | None = None
    amplitude: Positive | None = None
    hold: Time | None = None
    duration: Time | None = None
    signal: str = "prbs"
    range: parts.Pair | None = None
    pid: tuple[Number, Number, Number] | None = None


class Rig(Section, frozen=True, kw_only=True):
    """How a plant is wired to a board: a rig file's contents, as `load_rig` gives them.

    docs/rig-file.md has every key.

    Attributes:
        version: Of the file's format.
        plant: The kind of plant, which sets the default guards.
        period: Seconds between samples, or text such as "10ms".
        sensor: The first sensor, with its pins, unit and calibration. `sensors` has them all.
        drive: The first drive, with its pins, unit and safe value. `drives` has them all.
        limits: The bounds at which the board trips, for the first sensor.
        experiment: What `record` and `tune` do by default.
        channels: Every sensor and drive, if there are several. `loop` gives a rig for one pair.

    >>> rig = plantfit.load_rig(plantfit.init("rc"))
    >>> rig.sensor.name, rig.drive.limits
    ('capacitor', (0.0, 3.3))
    """

    version: Annotated[int, msgspec.Meta(ge=1)] = 1
    plant: Literal["heater", "motor", "other"] = "other"
    period: Time
    sensor: parts.AnySensor
    drive: parts.AnyDrive
    limits: Limits = Limits()
    experiment: Experiment = Experiment()
    channels: Channels | None = None

    def __post_init__(self) -> None:
        times = {
            "period": self.period,
            "limits.response_time": self.limits.response_time,
            "experiment.hold": self.experiment.hold,
            "experiment.duration": self.experiment.duration,
        }
        for key, time in times.items():
            try:
                seconds(1 if time is None else time)
            except PlantfitError as error:
                raise ValueError(f"{key}: {error}") from None
        pins = [str(pin) for part in self.sensors + self.drives for pin in part.pins]
        if len(set(pins)) < len(pins):
            raise ValueError("sensor and drive: one pin is used twice")
        if self.channels:
            return self._check_each_sensor(self.channels)
        if self.is_heater and self.limits.max is None:
            raise ValueError("limits.max: a heater needs a maximum temperature; add it")
        low, high = self.sensor_range(seconds(self.period))
        least, most = self.allowed(seconds(self.period))
        if not least < most:
            raise ValueError(
                f"limits.min must be below limits.max, and the sensor reads {low:g} to {high:g}"
            )

    def _check_each_sensor(self, channels: Channels) -> None:
        for index, sensor in enumerate(channels.sensors):
            try:
                least, most = self.loop(index).allowed(seconds(self.period))
                if any(not least <= end <= most for end in sensor.keep or sensor.range or ()):
                    raise ValueError(f"keep and range must lie within {least:g} to {most:g}")
            except ValueError as error:
                problem = str(error).replace("limits.", "")
                raise ValueError(f"sensor {sensor.part.name}: {problem}") from None

    @property
    def siso(self) -> bool:
        """Whether it is one plain loop."""
        return self.channels is None

    @property
    def sensors(self) -> tuple[parts.AnySensor, ...]:
        return tuple(s.part for s in self.channels.sensors) if self.channels else (self.sensor,)

    @property
    def drives(self) -> tuple[parts.AnyDrive, ...]:
        return tuple(d.part for d in self.channels.drives) if self.channels else (self.drive,)

    def has(self, kinds: tuple[type, ...]) -> bool:
        """Whether any sensor or drive is of these kinds."""
        return any(isinstance(part, kinds) for part in self.sensors + self.drives)

    @property
    def recorded(self) -> tuple[list[Channel], list[Channel]]:
        """A record's inputs, which are the drives and then the disturbances, and its outputs."""
        if self.channels is None:
            drive, sensor = (Channel(part.name, part.unit) for part in (self.drive, self.sensor))
            return [drive], [sensor]
        every = [each.channel for each in self.channels.drives + self.channels.sensors]
        inputs = [c for k, c in enumerate(every) if c.disturbance or k < len(self.drives)]
        return inputs, [channel for channel in every if channel not in inputs]

    def loop(self, sensor: int, drive: int | None = None) -> Rig:
        """The plain rig of one sensor and one drive: by default, the drive that moves it most."""
        if self.channels is None:
            return self
        sensing = self.channels.sensors[sensor]
        driving = self.channels.drives[self.channels.main_drive(sensor) if drive is None else drive]
        own = {"centre": driving.centre, "amplitude": driving.amplitude}
        if self.channels.held and not (driving.amplitude or self.experiment.amplitude):
            own["amplitude"] = _HELD_SIGNAL * (driving.part.limits[1] - driving.part.limits[0])
        experiment = msgspec.structs.replace(
            self.experiment,
            range=sensing.range,
            pid=sensing.pid,
            **{key: value for key, value in own.items() if value is not None},
        )
        return Rig(
            plant=self.plant if sensing.role == "output" else "other",
            period=self.period,
            sensor=sensing.part,
            drive=driving.part,
            limits=sensing.limits,
            experiment=experiment,
        )

    @property
    def loops(self) -> list[Rig]:
        """One for each sensor."""
        return [self.loop(index) for index in range(len(self.sensors))]

    @property
    def is_heater(self) -> bool:
        return self.plant == "heater" or bool(_TEMPERATURE.fullmatch(self.sensor.unit.strip()))

    @property
    def motion(self) -> str:
        if not isinstance(self.sensor, parts.Encoder):
            return "level"
        return "speed" if self.sensor.measures_speed else "position"

    def sensor_range(self, period: float) -> tuple[float, float]:
        """A reading outside this range means a broken sensor."""
        sensor = self.sensor
        if isinstance(sensor, parts.Encoder):
            # One step short of the counter's wrap, so that a wrap is never taken for a position.
            counts = 32000 if sensor.measures_speed else (1 << POSITION_BITS - 1) - (1 << 16)
            reach = abs(sensor.per_count(period)) * counts
            return -reach, reach
        if sensor.valid:
            return sensor.valid
        # A temperature at either end of the ADC is an open or a short; a voltage may rest there.
        margin = parts.ADC_VOLTS * (0.01 if self.is_heater else -0.001)
        ends = [parts.along(sensor.curve(), v) for v in (margin, parts.ADC_VOLTS - margin)]
        return min(ends), max(ends)

    def allowed(self, period: float) -> tuple[float, float]:
        low, high = self.sensor_range(period)
        least, most = self.limits.min, self.limits.max
        return low if least is None else max(low, least), high if most is None else min(high, most)

    def resolution(self, period: float) -> float:
        """One count of an encoder, or of a 12-bit ADC on average."""
        if isinstance(self.sensor, parts.Encoder):
            return abs(self.sensor.per_count(period))
        if isinstance(self.sensor, parts.ModuleSensor) and self.sensor.resolution:
            return self.sensor.resolution
        (first, low), *_, (last, high) = self.sensor.curve()
        return abs((high - low) / (last - first)) * parts.ADC_VOLTS / 4095

    @property
    def raw_bits(self) -> int:
        if isinstance(self.sensor, parts.Encoder):
            return 16 if self.sensor.measures_speed else POSITION_BITS
        return 15 + self.sensor.oversample.bit_length()

    def stored(self) -> bytes:
        """What a board keeps: the rig itself for hosts, and the part that its firmware reads."""
        rig = msgspec.to_builtins(self)
        # Unset, these leave the checksum that a stored table is tied to as it was without them.
        for key in ("range", "pid"):
            if rig["experiment"][key] is None:
                del rig["experiment"][key]
        if self.siso:
            del rig["channels"]
        return json.dumps({"rig": rig, "board": self._for_firmware()}).encode()

    def _for_firmware(self) -> dict[str, Any]:
        if self.channels is None:
            return {
                "sensor": self.sensor.driver(),
                "drive": self.drive.driver(),
                "counting": ("level", "speed", "position").index(self.motion),
                "raw_shift": 30 - self.raw_bits,
                "zero_level": self.drive.zero_level,
                # Travel limits mean something only if zero stays where it was at power-up.
                "zero_at_start": self.limits.min is None and self.limits.max is None,
            }
        loops = [loop._for_firmware() for loop in self.loops]
        free = [
            loop["zero_at_start"] and not (sensor.keep or sensor.pid)
            for loop, sensor in zip(loops, self.channels.sensors, strict=True)
            if sensor.part.driver()["kind"] == "encoder"
        ]
        return {
            "sensors": [
                {k: each[k] for k in ("sensor", "counting", "raw_shift")} for each in loops
            ],
            "drives": [{"drive": d.driver(), "zero_level": d.zero_level} for d in self.drives],
            "zero_at_start": all(free),
        }

    def rewiring(self, before: Rig) -> list[str]:
        """How this rig would treat a board's pins otherwise than `before` does."""
        changes = []
        for side in ("sensor", "drive"):
            old, new = (
                " and ".join(_wiring(part.driver()) for part in getattr(rig, f"{side}s"))
                for rig in (before, self)
            )
            if old != new:
                changes.append(f"the {side} from {old} to {new}")
        for was, drive in zip(before.drives, self.drives, strict=False):
            old_share, share = was.safe_share, drive.safe_share
            if abs(share - old_share) > 1e-4:
                changes.append(f"the safe output from {old_share:.0%} to {share:.0%} of full drive")
        return changes

    @property
    def checksum(self) -> int:
        return crc32(self.stored())


def _wiring(driver: dict[str, Any]) -> str:
    if driver["kind"] == "module":
        return f"the function {driver['module']}.{driver['function']}"
    if driver["kind"] == "servo":
        return "servo on pin {}, of {:g} to {:g} us".format(driver["pin"], *driver["pulse_us"])
    pins = ", ".join(str(value) for key, value in driver.items() if "pin" in key)
    return f"{'inverted ' * driver.get('invert', False)}{driver['kind']} on pin {pins}"


def find_rig(rig: Rig | PathLike | None) -> Rig | None:
    """The rig given, or else rig.toml in the current folder, if there is one."""
    if rig is None:
        return load_rig(DEFAULT_FILE) if Path(DEFAULT_FILE).is_file() else None
    return rig if isinstance(rig, Rig) else load_rig(rig)


def load_rig(path: PathLike) -> Rig:
    """Read and check the rig file at `path`, and return its `Rig`.

    >>> plantfit.load_rig(plantfit.init("heater")).plant
    'heater'
    """
    with Path(path).open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise RigError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a rig file.")
    return parse_rig(content.decode("utf-8-sig", "replace"), str(path))


def parse_rig(text: str, source: str = "The rig") -> Rig:
    try:
        values = _lower_case(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise RigError(
            f'{source} is not valid TOML: {error}. Text needs quotes, as in period = "10ms", and '
            "numbers a decimal point."
        ) from None
    _require_version(values, source)
    if "channels" in values:
        raise RigError(f"{source}: repeat [[sensor]] and [[drive]] in place of `channels`.")
    return _convert(regrouped(values), source)


def _lower_case(table: dict[str, Any]) -> dict[str, Any]:
    """Keys and keywords go in any case. Names, pins and free units stay as they are."""
    lowered = {key.lower(): value for key, value in table.items()}
    if len(lowered) < len(table):
        raise RigError("A key of the rig file is given twice, in different cases. Delete one.")
    kind = str(lowered.get("kind")).lower()
    keywords = {"kind", "plant", "to", "signal", "role", *["unit"] * (kind == "encoder")}
    for key, value in lowered.items():
        if isinstance(value, dict):
            lowered[key] = _lower_case(value)
        elif isinstance(value, list):
            lowered[key] = [_lower_case(each) if isinstance(each, dict) else each for each in value]
        elif isinstance(value, str) and key in keywords:
            lowered[key] = value.lower()
    return lowered


def stored_rig(content: bytes) -> Rig:
    return _convert(json.loads(content)["rig"], "The rig stored on the board")


def _require_version(values: dict[str, Any], source: str) -> None:
    if isinstance(values.get("version"), int) and values["version"] > VERSION:
        raise RigError(f"{source} has version {values['version']}. Upgrade plantfit to read it.")


def _convert(values: dict[str, Any], source: str) -> Rig:
    _require_version(values, source)
    try:
        return msgspec.convert(values, Rig)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        key = re.sub(r"(\w+)s\[(\d+)](\.part|\.limits)?", _numbered, key.rstrip("`"), count=1)
        key = key.removeprefix("channels").lstrip(".")
        where = f"{key}: " if key else ""
        problem = problem.replace("Object ", "").replace("field", "key").rstrip(".")
        raise RigError(f"{source}: {where}{problem}. See docs/rig-file.md.") from None


def _numbered(match: re.Match[str]) -> str:
    return f"{match[1]} {int(match[2]) + 1}"
