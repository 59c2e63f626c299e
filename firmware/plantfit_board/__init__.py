"""plantfit on the board. `Controller` is for your own program; `boot` serves the host."""

VERSION = "0.2.0"


def __getattr__(name: str) -> object:
    # Loaded on first use: a board that only serves the host has no need of it.
    if name[0] == "_":
        raise AttributeError(name)
    if name != "Controller":
        # MicroPython asks here for a submodule too, and gives up on an AttributeError.
        return __import__("plantfit_board." + name, None, None, ("_",))
    from plantfit_board.controller import Controller

    return Controller
