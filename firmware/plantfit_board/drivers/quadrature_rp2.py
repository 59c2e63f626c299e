"""Starts PIO counting an encoder, and DMA copying each new count into RAM. Unloaded after use."""

# The assembler supplies the names of PIO's instructions and registers.
# ruff: noqa: F821
# mypy: disable-error-code="name-defined"

import rp2
from machine import Pin

if False:
    from typing import Any

_PIO_BASE = 0x50200000
_PIO_SPACING = 0x100000
_RX_FIFOS = 0x20
_RX_REQUESTS = 4


@rp2.asm_pio()
def program() -> None:
    """OSR is the count. X and Y are the pins now and before: A's level, inverted when B is high.

    Any one edge is a step up exactly when the new A differs from the old B. Labels are long,
    since MicroPython keeps any string of up to ten characters in RAM for ever.
    """
    label("wait_for_edge")
    mov(isr, null)
    in_(pins, 1)
    mov(x, isr)
    jmp(pin, "b_is_high_now")
    label("compare_pins")
    jmp(x_not_y, "count_the_edge")
    jmp("wait_for_edge")
    label("b_is_high_now")
    mov(x, invert(x))
    jmp("compare_pins")

    label("count_the_edge")
    jmp(y_dec, "y_was_not_0")
    label("b_was_low_before")
    mov(y, x)
    mov(x, isr)
    jmp(not_x, "step_downward")
    label("step_upward")  # PIO can only subtract: n + 1 is ~(~n - 1).
    mov(x, invert(osr))
    jmp(x_dec, "invert_back")
    label("invert_back")
    mov(osr, invert(x))
    jmp("publish_count")
    label("y_was_not_0")
    jmp(not_y, "b_was_low_before")
    mov(y, x)
    mov(x, isr)
    jmp(not_x, "step_upward")
    label("step_downward")
    mov(x, osr)
    jmp(x_dec, "keep_the_count")
    label("keep_the_count")
    mov(osr, x)
    label("publish_count")
    mov(isr, osr)
    push()


def counter(a: Pin, b: Pin, claimed: "list[int]") -> "tuple[int, rp2.StateMachine]":
    # From the top, since programs of the user's own tend to start at 0.
    for number in range(7, -1, -1):
        if number in claimed:  # MicroPython would hand it out again.
            continue
        try:
            machine = rp2.StateMachine(number, program, in_base=a, jmp_pin=b)
        except (OSError, ValueError):
            continue  # The radio has this one, or its block has no room for the program.
        machine.exec("mov(osr, null)")
        machine.exec("set(y, 1)" if a.value() else "set(y, 0)")
        if b.value():
            machine.exec("mov(y, invert(y))")
        return number, machine
    raise ValueError("no PIO state machine is free for the encoder")


def copiers(number: int, count: bytearray) -> "tuple[Any, Any]":
    """A DMA channel stops after its count of transfers, so two take turns to start each other."""
    block, index = divmod(number, 4)
    first: Any = rp2.DMA()
    second: Any = rp2.DMA()
    for channel, other in ((second, first), (first, second)):
        channel.config(
            read=_PIO_BASE + block * _PIO_SPACING + _RX_FIFOS + 4 * index,
            write=count,
            count=4096,
            ctrl=channel.pack_ctrl(
                inc_read=False,
                inc_write=False,
                treq_sel=8 * block + _RX_REQUESTS + index,
                chain_to=other.channel,
            ),
        )
    first.active(True)
    return first, second
