"""Mocks of three ports' `machine` and `pyb`. Each refuses what that port's source refuses."""

from collections import defaultdict
from types import SimpleNamespace

from plantfit.viper import Firmware

TICKS = 1 << 30


class Port:
    """A port with only the portable API. `duty[pin]` is the share of time for which it is high."""

    platform = "unknown"
    chip = "Some board"

    def __init__(self):
        self.now_us = 0
        self.duty = {}
        self.history = defaultdict(list)
        self.analogue = iter(())
        self.count = 0
        self.timers = []
        self.dac = {}
        port = self

        class Pin:
            IN, OUT, ALT, PULL_UP = range(4)

            def __init__(self, name, *settings, **named):
                self.name = port.pin_name(name)
                self.init(*settings, **named)

            def init(self, mode=None, pull=None, *, value=None, alt=None):
                port.modes[self.name] = port.modes[self.name] if mode is None else (mode, pull, alt)
                if value is not None:
                    self.value(value)

            def value(self, level=None):
                return port.inputs[self.name] if level is None else port.put(self.name, level)

            def af_list(self):
                return port.functions(self.name)

            def __repr__(self):
                return f"Pin(GPIO{self.name}, mode=ALT, alt=PWM)"

        self.modes, self.inputs = defaultdict(tuple), defaultdict(int)
        self.machine = SimpleNamespace(
            Pin=Pin, PWM=self.pwm, ADC=self.adc, DAC=self.open_dac, Encoder=self.encoder
        )
        self.machine.Timer = lambda *number, **settings: self.timer(*number, **settings)
        self.machine.Timer.PERIODIC = 1
        self.modules, self.names = {}, {}

    def load(self, module=".opening"):
        time = SimpleNamespace(
            ticks_ms=lambda: self.now_us // 1000 % TICKS,
            ticks_add=lambda ticks, change: (ticks + change) % TICKS,
            ticks_diff=lambda new, old: (new - old + TICKS // 2) % TICKS - TICKS // 2,
            sleep_us=lambda us: setattr(self, "now_us", self.now_us + us),
        )
        system = SimpleNamespace(
            platform=self.platform, implementation=SimpleNamespace(_machine=self.chip)
        )
        modules = {"machine": self.machine, "sys": system, "time": time, **self.modules}
        return Firmware(modules, self.names).load("plantfit_board.drivers" + module)

    def pin_name(self, name):
        return name

    def put(self, pin, duty):
        self.duty[pin] = duty
        self.history[pin].append(duty)

    def pwm(self, pin, *, freq, duty_u16):
        def set_duty(duty):
            assert 0 <= duty <= 65535
            self.put(pin.name, duty / 65535)

        set_duty(duty_u16)
        return SimpleNamespace(duty_u16=set_duty, deinit=lambda: None)

    def adc(self, pin):
        return SimpleNamespace(read_u16=lambda: next(self.analogue))

    def open_dac(self, pin, bits=12):
        def write(code):
            if not 0 <= code < 1 << bits:
                raise ValueError("value out of range")
            self.dac[pin.name] = code

        return SimpleNamespace(write=write)

    def encoder(self, unit, a, b, *, phases=1):
        def value(new=None):
            self.count = self.count if new is None else new
            return self.count * phases // 4

        return SimpleNamespace(value=value, deinit=lambda: None)

    def timer(self, number, **settings):
        self.timers.append(SimpleNamespace(number=number, **settings))
        return self.timers[-1]


class Esp32(Port):
    platform = "esp32"

    def __init__(self):
        super().__init__()
        self.volts = 0.0
        self.machine.ADC = lambda pin, atten: SimpleNamespace(read_u16=self.raw, read_uv=self.uv)
        self.machine.ADC.ATTN_11DB = 3

    def raw(self):
        return round(65535 * min(max((self.volts - 0.142) / 3.0, 0), 1))

    def uv(self):
        return 1000 * round(1000 * min(max(self.volts, 0.142), 3.142))

    def open_dac(self, pin):
        if pin.name in self.dac:
            raise OSError(-259, "ESP_ERR_INVALID_STATE")
        return super().open_dac(pin, bits=8)

    def timer(self, number, hard=False, **settings):
        if hard or number < 0:
            raise ValueError("hard Timers are not implemented")
        return super().timer(number, **settings)


class ChipName(str):
    """On an STM32, `pin.name` is a method."""

    def __call__(self):
        return str(self)


class Stm32(Port):
    """An STM32F411, which has no timers 6 to 8, but with a DAC. PWM takes a pin's second timer.

    `labels` are the board's own names for pins, which `pin_find` tries before the chip's.
    """

    platform = "pyboard"

    def __init__(self, labels=None):
        super().__init__()
        self.labels = labels or {}
        self.pin_timers = {"A0": (2, 5), "A1": (2, 5), "A2": (2, 5, 9), "A5": (2,), "B9": (4, 11)}
        self.pin_timers |= {"B6": (4,), "B7": (4,), "B0": (3,), "B1": (3,), "A4": (), "C1": ()}
        self.machine.Pin.cpu = SimpleNamespace(
            **{n: SimpleNamespace(cpu=n) for n in self.pin_timers}
        )
        self.running = {}
        del self.machine.DAC, self.machine.Encoder
        self.modules["pyb"] = SimpleNamespace(Timer=self.pyb_timer, DAC=self.pyb_dac)

    def pin_name(self, name):
        name = getattr(name, "cpu", None) or self.labels.get(name, name)
        if name not in self.pin_timers:
            raise ValueError(f"Pin({name}) doesn't exist")
        return ChipName(name)

    def functions(self, pin):
        named = [(n + 20, f"AF{n + 20}_TIM{n}") for n in self.pin_timers[pin]] + [(7, "AF7_USART2")]
        return [SimpleNamespace(index=lambda i=i: i, name=lambda n=n: n) for i, n in named]

    def pwm(self, pin, **settings):
        self.running[self.pin_timers[pin.name][:2][-1]] = {"pwm": True}
        return super().pwm(pin, **settings)

    def pyb_dac(self, pin, *, bits, buffering):
        return self.open_dac(pin, bits)

    def pyb_timer(self, number):
        if number not in (1, 2, 3, 4, 5, 9, 10, 11):
            raise ValueError(f"Timer({number}) doesn't exist")

        def counter():
            settings = self.running.get(number)
            if settings and settings.get("mode") == "ENC_AB":
                return self.count % (settings["period"] + 1)
            return self.now_us * 96 % 4800 if settings else 0

        return SimpleNamespace(
            ENC_AB="ENC_AB",
            counter=counter,
            source_freq=lambda: 96_000_000,
            init=lambda **settings: self.running.update({number: settings}),
            channel=lambda channel, mode: self.running[number].update(mode=mode),
            deinit=lambda: self.running.pop(number),
        )
