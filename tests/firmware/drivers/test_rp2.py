"""Against register maps from the Pico SDK. tests/hardware runs the same drivers on a real image."""

from collections import defaultdict
from types import FunctionType, SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from port_mocks import Port

CHIPS = {"RP2040": (0x40050000, 0x4004C000), "RP2350": (0x400A8000, 0x400A0000)}
WORD = 0xFFFFFFFF


class Rp2(Port):
    platform = "rp2"

    def __init__(self, chip):
        super().__init__()
        self.chip = f"A board with {chip}"
        self.pwm_base, self.adc_base = CHIPS[chip]
        self.words = self.machine.mem32 = defaultdict(int, {self.adc_base: 0x101})
        self.analogue = iter([0])

    def slice_of(self, pin):
        return self.pwm_base + 0x14 * (pin // 2 % 8)

    def pwm(self, pin, *, freq, duty_u16, invert):
        base, shift = self.slice_of(pin.name), 16 * (pin.name % 2)
        divider = max(16, -(-16 * 125_000_000 // (65534 * freq)))
        self.words[base + 4] = divider
        self.words[base + 16] = round(16 * 125_000_000 / (divider * freq)) - 1

        def set_duty(duty):
            level = round(duty * (self.words[base + 16] + 1) / 65535)
            self.words[base + 12] = self.words[base + 12] & ~(0xFFFF << shift) | level << shift

        set_duty(duty_u16)
        return SimpleNamespace(duty_u16=set_duty)

    def share(self, pin):
        base = self.slice_of(pin)
        return (self.words[base + 12] >> 16 * (pin % 2) & 0xFFFF) / (self.words[base + 16] + 1)

    def frequency(self, pin):
        base = self.slice_of(pin)
        return 16 * 125e6 / self.words[base + 4] / (self.words[base + 16] + 1)


def pwm_on(pin, frequency=20000, safe=0):
    return {"kind": "pwm", "pin": pin, "frequency": frequency, "safe": safe}


def bridge_on(a, b):
    return {"kind": "bridge", "pin_a": a, "pin_b": b, "frequency": 20000, "safe": 65535}


@given(st.sampled_from(list(CHIPS)), st.integers(0, 29), st.integers(16, 100_000))
def test_a_store_to_the_register_spans_off_to_fully_on(chip, pin, frequency):
    port = Rp2(chip)
    drive = port.load().open_drive(pwm_on(pin, frequency))
    assert drive.top <= 32767
    assert port.frequency(pin) == pytest.approx(frequency, rel=1e-3)
    for level, share in ((0, 0), (16384, pytest.approx(0.25, abs=1e-3)), (65535, 1)):
        register, shift = drive.stores[:2]
        port.words[register] = (level * drive.top >> 16) << shift
        assert port.share(pin) == share


def test_no_register_where_it_cannot_serve():
    assert Rp2("RP2040").load().open_drive(pwm_on(4, frequency=10)).top == 0


def test_two_drives_on_one_slice_keep_each_others_half_and_share_its_top():
    drivers, opened = Rp2("RP2040").load(), []
    drivers.open_drives([pwm_on(0, 5000), pwm_on(1, 10000, safe=65535)], opened)
    assert [drive.stores[1:3] for drive in opened] == [(0, 0xFFFF0000), (16, 0xFFFF)]
    assert [drive.stores[11] for drive in opened] == [0, 12500 << 16]
    assert opened[0].top == opened[1].top == 12501
    with pytest.raises(ValueError, match="share one PWM channel"):
        drivers.open_drives([pwm_on(0), pwm_on(16)], [])


def test_a_bridge_on_one_slice_has_a_register_either_way_round():
    drivers = Rp2("RP2040").load()
    drives = [drivers.open_drive(bridge_on(*pins)) for pins in ((2, 3), (3, 2))]
    assert [drive.stores[:2] for drive in drives] == [(0x40050020, s) for s in (0, 16)]
    with pytest.raises(ValueError, match="share one PWM channel"):
        drivers.open_drive(bridge_on(0, 16))


def test_a_bridge_on_two_slices_clears_the_other_side_first():
    forward = 0x40050048, 16, 0xFFFF, 0x4005305C, 0xFFFF
    back = 0x4005005C, 0, 0xFFFF0000, 0x40053048, 0xFFFF0000
    stores = Rp2("RP2040").load().open_drive(bridge_on(7, 8)).stores
    assert stores == (*forward, *back, forward[0], 0, *forward[2:])


def test_a_direction_pin_is_set_and_cleared_by_register():
    config = {**pwm_on(0, safe=65535), "kind": "bridge_dir", "direction_pin": 5}
    stores = Rp2("RP2040").load().open_drive(config).stores
    assert stores[3::5] == (0xD0000014, 0xD0000018, 0xD0000014) and stores[4::5] == (32,) * 3


@pytest.mark.parametrize("chip", CHIPS)
def test_the_adc_runs_freely_until_closed(chip):
    port = Rp2(chip)
    sensor = port.load().open_sensor({"kind": "adc", "pin": 26})
    assert (sensor.register, sensor.shift) == (port.adc_base + 4, 4)
    assert port.words[port.adc_base] & 8
    sensor.close()
    assert not port.words[port.adc_base] & 8


class StateMachine:
    """Interprets the instructions that the encoder's program uses."""

    def __init__(self, port, program, a, b):
        self.port, self.a, self.b = port, a.name, b.name
        self.code, self.labels, self.at, self.pushed = [], {}, 0, 0
        self.registers = dict.fromkeys(("x", "y", "isr", "osr"), 0xDEAD) | {"null": 0}
        words = "x y isr osr null pins pin x_not_y x_dec y_dec not_x not_y".split()  # noqa: SIM905
        self.names = {word: word for word in words} | {"invert": lambda name: "~" + name}
        recorders = {
            name: lambda *operands, name=name: self.code.append((name, operands))
            for name in ("mov", "in_", "jmp", "push")
        }
        recorders["label"] = lambda name: self.labels.update({name: len(self.code)})
        FunctionType(program.__code__, self.names | recorders)()
        assert len(self.code) <= 32

    def mov(self, to, source):
        value = self.registers[source.lstrip("~")]
        self.registers[to] = value ^ WORD if source.startswith("~") else value

    def in_(self, source, bits):
        self.registers["isr"] = (self.registers["isr"] << 1 | self.port.inputs[self.a]) & WORD

    def push(self):
        self.pushed, self.registers["isr"] = self.registers["isr"], 0

    def jmp(self, *operands):
        x, y = self.registers["x"], self.registers["y"]
        tests = {"pin": self.port.inputs[self.b], "x_not_y": x != y, "x_dec": x, "y_dec": y}
        tests |= {"not_x": not x, "not_y": not y}
        if len(operands) == 1 or tests[operands[0]]:
            self.at = self.labels[operands[-1]]
        if operands[0].endswith("_dec"):
            self.registers[operands[0][0]] = (self.registers[operands[0][0]] - 1) & WORD

    def exec(self, text):
        setter = {"mov": self.mov, "set": self.registers.__setitem__}
        eval(text, self.names | setter)

    def active(self, on):
        pass

    def run(self, cycles):
        for _ in range(cycles):
            name, operands = self.code[self.at]
            self.at = (self.at + 1) % len(self.code)
            getattr(self, name)(*operands)


@given(st.integers(0, 3), st.lists(st.sampled_from([-1, 1]), max_size=60))
def test_the_pio_program_counts_every_edge_within_25_cycles(phase, steps):
    port, machines, transfers = Rp2("RP2350"), {}, []

    def claim(number, program, in_base, jmp_pin):
        if number > 5:
            raise ValueError("StateMachine claimed by external resource")
        return machines.setdefault(number, StateMachine(port, program, in_base, jmp_pin))

    def dma():
        def config(**settings):
            transfers.append(settings)

        return SimpleNamespace(channel=0, write=8, active=bool, pack_ctrl=dict, config=config)

    def show(position):
        port.inputs.update({9: (position + 1) >> 1 & 1, 4: position >> 1 & 1})

    port.modules["rp2"] = SimpleNamespace(asm_pio=lambda: lambda f: f, StateMachine=claim, DMA=dma)
    show(phase)
    port.load().open_sensor({"kind": "encoder", "pin_a": 9, "pin_b": 4})
    assert {(each["read"], each["ctrl"]["treq_sel"]) for each in transfers} == {(0x50300024, 13)}
    count = 0
    for step in steps:
        count += step
        show(phase + count)
        machines[5].run(25)
        assert machines[5].pushed == count & WORD
