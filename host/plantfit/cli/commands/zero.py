from plantfit.cli.boards import port_option
from plantfit.cli.common import Outcome, command


@command
@port_option
def zero(port: str | None) -> Outcome:
    """Make the encoder's present position zero, from which travel limits count."""
    import plantfit

    plantfit.zero(port)
    return Outcome({"position": 0.0}, "The position is now zero.")
