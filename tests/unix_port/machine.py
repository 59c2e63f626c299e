"""Peripherals that do nothing, for the unix port, which has none."""


class Peripheral:
    IN = OUT = PULL_UP = PERIODIC = 0

    def __init__(self, *settings, **named):
        pass

    def value(self, level=None):
        return -5

    def read_u16(self):
        return 30000

    def deinit(self):
        pass

    duty_u16 = write = value


Pin = ADC = PWM = DAC = Encoder = Timer = Peripheral
