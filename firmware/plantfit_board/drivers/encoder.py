"""A quadrature encoder through `machine.Encoder`."""

import machine

from plantfit_board.drivers import Sensor


class Encoder(Sensor):
    def __init__(self, a: machine.Pin, b: machine.Pin, unit: int) -> None:
        if not hasattr(machine, "Encoder"):
            raise ValueError("this chip has no pulse counter for an encoder")
        self._counter = machine.Encoder(unit, a, b, phases=4)
        self._counter.value(0)

    def read(self) -> int:
        count: int = self._counter.value()
        return count & 0xFFFF

    def close(self) -> None:
        self._counter.deinit()
