"""The sensors and drives of a rig that has several, or that has a bound to keep."""

from typing import Annotated, Any, Literal

import msgspec

from plantfit.records.channels import Channel
from plantfit.rigs.parts import AnyDrive, AnySensor, Limits, Number, Pair, Positive, Section

MOST_SENSORS, MOST_DRIVES = 8, 4
_Name = Annotated[str, msgspec.Meta(min_length=1)]


class Sensing(Section, frozen=True, kw_only=True):
    """A sensor, and what it is for. `drive` names the drive that moves it most."""

    part: AnySensor
    limits: Limits = Limits()
    role: Literal["output", "state", "disturbance"] = "output"
    range: Pair | None = None
    keep: Pair | None = None
    pid: tuple[Number, Number, Number] | None = None
    drive: _Name | None = None

    def __post_init__(self) -> None:
        for key, pair in (("range", self.range), ("keep", self.keep)):
            if pair and not pair[0] < pair[1]:
                raise ValueError(f"{key} must rise")
        if self.range and self.role != "output":
            raise ValueError("only an output takes setpoints, and so a range")
        if self.role == "disturbance" and (self.keep or self.pid):
            raise ValueError("no drive moves a disturbance, so it takes no keep or pid")
        if (
            self.keep
            and self.range
            and not self.keep[0] <= self.range[0] < self.range[1] <= self.keep[1]
        ):
            raise ValueError("range must lie within keep")

    @property
    def channel(self) -> Channel:
        roles = self.role == "disturbance", self.role == "state"
        return Channel(self.part.name, self.part.unit, *roles, self.keep, self.range)


class Driving(Section, frozen=True, kw_only=True):
    """A drive, with its own test signal. `max_rate` is in its unit a second."""

    part: AnyDrive
    centre: Number | None = None
    amplitude: Positive | None = None
    max_rate: Positive | None = None

    @property
    def channel(self) -> Channel:
        return Channel(self.part.name, self.part.unit, max_rate=self.max_rate)


class Channels(Section, frozen=True, kw_only=True):
    sensors: Annotated[tuple[Sensing, ...], msgspec.Meta(min_length=1, max_length=MOST_SENSORS)]
    drives: Annotated[tuple[Driving, ...], msgspec.Meta(min_length=1, max_length=MOST_DRIVES)]

    def __post_init__(self) -> None:
        names = [each.part.name for each in self.sensors + self.drives]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two sensors or drives are called {twice[0]!r}; give each a name")
        if any(not name.strip() or set(name) & set(",=") for name in names):
            raise ValueError("a name must not be empty, or hold a comma or an equals sign")
        if not self.named("output"):
            raise ValueError('no sensor has the role "output"')
        drives = names[len(self.sensors) :]
        for sensor in self.sensors:
            if sensor.drive is not None and sensor.drive not in drives:
                raise ValueError(f"{sensor.part.name}: there is no drive {sensor.drive!r}")

    @property
    def held(self) -> bool:
        """Whether rough gains hold the plant in its experiments."""
        return any(sensor.pid for sensor in self.sensors)

    def named(self, role: str) -> list[str]:
        return [sensor.part.name for sensor in self.sensors if sensor.role == role]

    def main_drive(self, index: int) -> int:
        """Unless a sensor names its drive, the outputs go with the drives in order."""
        sensor, outputs = self.sensors[index], self.named("output")
        if sensor.drive is not None:
            return [drive.part.name for drive in self.drives].index(sensor.drive)
        return outputs.index(sensor.part.name) % len(self.drives) if sensor.role == "output" else 0


def regrouped(values: dict[str, Any]) -> dict[str, Any]:
    """A rig file's tables as `Rig` holds them, with `channels` unless one plain loop will do.

    What [limits] and [experiment] say of a sensor is the default for each output.
    """
    listed: list[Any] = [values.get(key) for key in ("sensor", "drive")]
    sensors, drives = (each if isinstance(each, list) else [each] for each in listed)
    experiment, limits = values.get("experiment", {}), values.get("limits", {})
    tables = [*sensors, *drives, experiment, limits]
    if not (sensors and drives and all(isinstance(table, dict) for table in tables)):
        return values
    sensors = [_split(sensor, Sensing) for sensor in sensors]
    drives = [_split(drive, Driving) for drive in drives]
    for sensor in sensors:
        part = sensor["part"]
        sensor["limits"] = {key: part.pop(key) for key in Limits.__struct_fields__ if key in part}
        if sensor.get("role", "output") == "output":
            sensor["limits"] = limits | sensor["limits"]
            sensor |= {k: sensor.get(k, experiment[k]) for k in ("range", "pid") if k in experiment}
    sensor, drive = sensors[0], drives[0]
    plain = values | {"sensor": sensor["part"], "drive": drive["part"], "limits": sensor["limits"]}
    beyond = {"keep", "max_rate"} & {*sensor, *drive} or sensor.get("role", "output") != "output"
    if beyond or len(sensors) + len(drives) > 2:
        return {"channels": {"sensors": sensors, "drives": drives}, **plain, "version": 2}
    own = {
        k: v for k, v in (sensor | drive).items() if k in ("range", "pid", "centre", "amplitude")
    }
    return plain | {"experiment": experiment | own, "version": 1}


def _split(table: dict[str, Any], kind: type[Section]) -> dict[str, Any]:
    own = {key: table[key] for key in set(kind.__struct_fields__) - {"part", "limits"} & set(table)}
    return {**own, "part": {key: value for key, value in table.items() if key not in own}}
