from plantfit.cli.boards import fault_text, port_option
from plantfit.cli.common import Outcome, command


@command
@port_option
def stop(port: str | None) -> Outcome:
    """End any loop, make the output safe, and clear a latched fault."""
    import plantfit

    before = plantfit.stop(port)
    lines = ["Stopped; the output is safe." if before.running else "Nothing was running."]
    if before.fault:
        lines.append(f"Cleared the fault {fault_text(before)}")
    data = {"was_running": before.running, "cleared_fault": before.fault, "running": False}
    return Outcome(data, "\n".join(lines))
