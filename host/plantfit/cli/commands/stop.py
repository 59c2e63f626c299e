import click

from plantfit.cli.boards import fault_text, port_option
from plantfit.cli.common import Outcome, command


@command
@port_option
@click.option("--for-good", is_flag=True, help="Also stop it starting at power-up.")
def stop(port: str | None, for_good: bool) -> Outcome:
    """End any loop, make the output safe, and clear a latched fault."""
    import plantfit

    before = plantfit.stop(port, for_good)
    lines = ["Stopped; the output is safe." if before.running else "Nothing was running."]
    if before.fault:
        lines.append(f"Cleared the fault {fault_text(before)}")
    if for_good:
        lines.append("Nothing will start at power-up.")
    data = {"was_running": before.running, "cleared_fault": before.fault, "running": False}
    return Outcome(data, "\n".join(lines))
