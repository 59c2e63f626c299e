"""The ports of a table of several channels, such as "measured T1", and whether they suit a rig."""

from collections.abc import Mapping
from typing import Any

from plantfit.errors import RigError
from plantfit.rigs.rig import Rig
from plantfit.tables.table import Table

_EXTRAS = ("setpoint", "reference", "prediction", "dither")


def port(rig: Rig, kind: str, name: str) -> str:
    """One plain loop's ports go without names."""
    return kind if rig.siso else f"{kind} {name}"


def columns(table: Table, rig: Rig, excited: bool) -> list[str]:
    """The ports that are logged, in a record's order: inputs, outputs, and then the rest."""
    inputs, outputs = rig.recorded
    names = [port(rig, "measured" if c.disturbance else "drive", c.name) for c in inputs]
    names += [port(rig, "measured", channel.name) for channel in outputs]
    kinds = _EXTRAS if excited else _EXTRAS[:-1]
    return names + [name for kind in kinds for name in table.ports if name.split(" ")[0] == kind]


def require_same_channels(table: Table, rig: Rig) -> None:
    """The table must have the rig's sensors and drives, and hold the rig's bounds."""
    about, wired = table.description, [part.name for part in rig.drives + rig.sensors]
    if rig.channels is None:
        if "drives" in about:
            raise RigError(
                "This controller has several channels or a bound to keep, but the rig is one plain "
                "loop. Use the rig that it was made for, with its `keep` and `max_rate`."
            )
        return
    if "drives" not in about:
        raise RigError(
            "This job is for one plain loop, but the rig has several channels or `keep`."
        )
    own = about["drives"] + about["sensors"]
    if set(own) != set(wired) or set(about["drives"]) != {drive.name for drive in rig.drives}:
        raise RigError(
            f"The controller has {', '.join(own)}, but the rig has {', '.join(wired)}. "
            "Use the rig that the data was recorded on, or name its sensors and drives alike."
        )
    if table.kind != "controller":
        return
    for sensor in rig.channels.sensors:
        name, bounds = sensor.part.name, sensor.keep
        kept = about["keep"].get(name)
        if bounds and not (kept and bounds[0] <= kept[0] and kept[1] <= bounds[1]):
            raise RigError(
                f"The rig keeps {name} within {bounds[0]:g} to {bounds[1]:g}, but the controller "
                f"does not. Design it again with --keep {name} {bounds[0]:g} {bounds[1]:g}."
            )
    for drive in rig.channels.drives:
        name, most = drive.part.name, drive.max_rate
        if most and about["rate_limit"].get(name, 2 * most) > most:
            raise RigError(
                f"The rig lets {name} change by {most:g} a second, but the controller goes beyond "
                f"that. Design it again with --rate-limit {most:g}."
            )


def named_setpoints(table: Table, given: Any) -> dict[str, Any]:
    """A table's lone output needs no name."""
    outputs = table.description["outputs"]
    named = dict(given) if isinstance(given, Mapping) else {outputs[0]: given}
    if not set(named) <= set(outputs) or (len(outputs) > 1 and not isinstance(given, Mapping)):
        raise RigError(f"Give setpoints by name, as in {','.join(f'{n}=1' for n in outputs)}.")
    return named
