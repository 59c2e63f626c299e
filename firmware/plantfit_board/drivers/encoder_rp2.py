"""A quadrature encoder on any two pins: PIO counts, and DMA copies each new count into RAM."""

# The assembler supplies the names of PIO's instructions and registers.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined"

import micropython
import rp2
from machine import Pin

from plantfit_board.drivers import Sensor

if False:
    from typing import Any

_PIO_BASE = 0x50200000
_PIO_SPACING = 0x100000
_RX_FIFOS = 0x20
_RX_REQUESTS = 4
_claimed: "list[int]" = []


@rp2.asm_pio()
def _quadrature() -> None:
    """OSR is the count. X and Y are the pins now and before: A's level, inverted when B is high.

    Any one edge is a step up exactly when the new A differs from the old B.
    """
    label("watch")
    mov(isr, null)
    in_(pins, 1)
    mov(x, isr)
    jmp(pin, "b_is_high")
    label("compare")
    jmp(x_not_y, "edge")
    jmp("watch")
    label("b_is_high")
    mov(x, invert(x))
    jmp("compare")

    label("edge")
    jmp(y_dec, "was_not_0")
    label("b_was_low")
    mov(y, x)
    mov(x, isr)
    jmp(not_x, "down")
    label("up")  # PIO can only subtract: n + 1 is ~(~n - 1).
    mov(x, invert(osr))
    jmp(x_dec, "invert")
    label("invert")
    mov(osr, invert(x))
    jmp("publish")
    label("was_not_0")
    jmp(not_y, "b_was_low")
    mov(y, x)
    mov(x, isr)
    jmp(not_x, "up")
    label("down")
    mov(x, osr)
    jmp(x_dec, "keep")
    label("keep")
    mov(osr, x)
    label("publish")
    mov(isr, osr)
    push()


def _claim(a: Pin, b: Pin) -> "tuple[int, rp2.StateMachine]":
    # From the top, since programs of the user's own tend to start at 0.
    for number in range(7, -1, -1):
        if number in _claimed:  # MicroPython would hand it out again.
            continue
        try:
            return number, rp2.StateMachine(number, _quadrature, in_base=a, jmp_pin=b)
        except (OSError, ValueError):
            pass  # The radio has this one, or its block has no room for the program.
    raise ValueError("no PIO state machine is free for the encoder")


class Encoder(Sensor):
    def __init__(self, a: Pin, b: Pin, unit: int) -> None:
        self._count = bytearray(4)
        number, self._machine = _claim(a, b)
        self._number = number
        self._block, index = divmod(number, 4)
        # A channel stops after its count of transfers, so two take turns to start each other.
        first: Any = rp2.DMA()
        second: Any = rp2.DMA()
        self._channels = first, second
        for channel, other in ((second, first), (first, second)):
            channel.config(
                read=_PIO_BASE + self._block * _PIO_SPACING + _RX_FIFOS + 4 * index,
                write=self._count,
                count=4096,
                ctrl=channel.pack_ctrl(
                    inc_read=False,
                    inc_write=False,
                    treq_sel=8 * self._block + _RX_REQUESTS + index,
                    chain_to=other.channel,
                ),
            )
        first.active(True)
        self.register = first.write
        self._machine.exec("mov(osr, null)")
        self._machine.exec("set(y, 1)" if a.value() else "set(y, 0)")
        if b.value():
            self._machine.exec("mov(y, invert(y))")
        self._machine.active(True)
        _claimed.append(number)

    @micropython.viper
    def read(self) -> int:
        return ptr16(self._count)[0]

    def close(self) -> None:
        self._machine.active(False)
        _claimed.remove(self._number)
        if not any(number // 4 == self._block for number in _claimed):
            rp2.PIO(self._block).remove_program(_quadrature)
        for channel in self._channels:
            channel.ctrl = 0  # An abort could otherwise start the other channel.
        for channel in self._channels:
            channel.active(False)
            channel.close()
