from dataclasses import asdict
from pathlib import Path

from plantfit.cli.boards import connected, port_option, rig_option
from plantfit.cli.common import Outcome, command, say


@command
@port_option
@rig_option
def check(port: str | None, rig: Path | None) -> Outcome:
    """Test the wiring with a small nudge, and time the tick on this board."""
    import plantfit

    with connected(port, rig) as board:
        say("Listening to the sensor, then nudging the drive ...")
        result = plantfit.check(board)
    return Outcome(asdict(result) | {"ok": result.ok}, str(result), failed=not result.ok)
