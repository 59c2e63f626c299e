"""A quadrature encoder on any two pins, whose count PIO and DMA keep in RAM."""

import micropython
import rp2
from machine import Pin

from plantfit_board.drivers import Sensor

_claimed: "list[int]" = []


class Encoder(Sensor):
    def __init__(self, a: Pin, b: Pin, unit: int) -> None:
        from plantfit_board.drivers.quadrature_rp2 import copiers, counter, program

        self._count, self._program = bytearray(4), program
        self._number, self._machine = counter(a, b, _claimed)
        self._channels = copiers(self._number, self._count)
        self.register = self._channels[0].write
        self._machine.active(True)
        _claimed.append(self._number)

    @micropython.viper
    def read(self) -> int:
        return ptr16(self._count)[0]

    def close(self) -> None:
        self._machine.active(False)
        _claimed.remove(self._number)
        block = self._number // 4
        if not any(number // 4 == block for number in _claimed):
            rp2.PIO(block).remove_program(self._program)
        for channel in self._channels:
            channel.ctrl = 0  # An abort could otherwise start the other channel.
        for channel in self._channels:
            channel.active(False)
            channel.close()
