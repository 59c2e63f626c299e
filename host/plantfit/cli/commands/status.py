from dataclasses import asdict

from plantfit.cli.boards import fault_text, port_option
from plantfit.cli.common import Outcome, command
from plantfit.units import time_text


@command
@port_option
def status(port: str | None) -> Outcome:
    """Ask what the board is doing. A running loop is not disturbed."""
    import plantfit

    state = plantfit.status(port)
    board = state.board
    doing = "nothing"
    if state.running and state.period_s:
        doing = f"every {time_text(state.period_s)}, {state.samples:,} samples so far"
        doing += ", standalone" * state.standalone
    held = [name for name, has in (("a rig", state.has_rig), ("a table", state.has_table)) if has]
    lines = [
        f"board    {board['machine']}, MicroPython {board['micropython']}, "
        f"plantfit {board['firmware']}",
        f"running  {doing}",
        f"fault    {fault_text(state) + ' `plantfit stop` clears it.' if state.fault else 'none'}",
        f"stored   {' and '.join(held) or 'nothing'}",
    ]
    return Outcome(
        asdict(state), "\n".join(lines + [f"problem  {state.problem}"] * bool(state.problem))
    )
