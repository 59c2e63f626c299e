"""Emulated boards whose console, flash and resets behave as their ports' sources say."""

from types import SimpleNamespace

import plantfit
from plantfit.emulator.board import Emulator
from plantfit.emulator.chip import POWER_ON, WATCHDOG
from plantfit.emulator.choosing import find_plant
from plantfit.emulator.port import EmulatedPort
from plantfit.rigs.templates import template

BYTE_US = 1e6 * 10 / 115200


class Nucleo(Emulator):
    """`uart_tx_strn` returns once the last byte has gone. Hard interrupts run meanwhile."""

    def _write(self, data):
        self._wait(round(len(data) * BYTE_US), False)
        return super()._write(data)

    def firmware(self):
        firmware = super().firmware()
        firmware._modules["pyb"] = SimpleNamespace(repl_uart=object)
        firmware.load("plantfit_board.console").STM32 = True  # The drivers stay portable.
        return firmware


class Esp32(Emulator):
    """`uart_stdout_tx_strn` waits for room in a FIFO of 128 bytes, and runs no callback meanwhile.

    As on some real boards, power-up looks like a watchdog reset.
    """

    drained_us = 0
    rtc_memory = b""

    def _write(self, data):
        chip = self.chip
        self.drained_us = max(self.drained_us, chip.now_us) + len(data) * BYTE_US
        chip.now_us = max(chip.now_us, round(self.drained_us - 128 * BYTE_US))
        return super()._write(data)

    def _memory(self, new=None):
        self.rtc_memory = self.rtc_memory if new is None else new
        return self.rtc_memory

    def firmware(self):
        if self.chip.cause == POWER_ON:
            self.chip.cause, self.rtc_memory = WATCHDOG, b""
        firmware = super().firmware()
        firmware._modules["sys"].platform = "esp32"
        machine = firmware._modules["machine"]
        machine.RTC = lambda: SimpleNamespace(memory=self._memory)

        class Adc(machine.ADC):
            ATTN_11DB = 3

            def __init__(self, pin, atten):
                super().__init__(pin)

            def read_uv(self):
                return self.read_u16() * 3_300_000 // 65535

        machine.ADC = Adc
        return firmware


class Pyboard(Emulator):
    """Its FAT's sector is erased and written anew on each close, rename and removal."""

    ERASED_US = 1_100_000
    erasures = 0
    volume_lost = False

    def _sync(self):
        self.erasures += 1
        lost, self.volume_lost = self.volume_lost, True
        self._wait(self.ERASED_US, False)  # A reset in here never comes back.
        self.volume_lost = lost

    def firmware(self):
        firmware = super().firmware()
        system, opener = firmware._modules["os"], firmware._builtins["open"]

        def synced(change):
            return lambda *arguments: (self._sync(), change(*arguments))[1]

        system.rename, system.remove = synced(system.rename), synced(system.remove)
        firmware._builtins["open"] = lambda name, mode: (
            synced(opener) if mode == "wb" else opener
        )(name, mode)
        firmware.load("plantfit_board.store").STM32 = True
        return firmware


def board_of(kind, plant):
    emulator = kind(find_plant(plant), template(plant))
    return plantfit.connect(EmulatedPort(emulator)), emulator
