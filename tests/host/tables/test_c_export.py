"""The exported C, built by real compilers and run against the kernel."""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lfilter

import plantfit
from hand_models import two_heaters
from plantfit.errors import TableError
from plantfit_wire import faults
from support.parity import random_table
from support.rigs import heater_controller, rc_controller

STRICT = [
    "-std=c99",
    "-O2",
    "-Wall",
    "-Wextra",
    "-Wpedantic",
    "-Wconversion",
    "-Wshadow",
    "-Werror",
]
SANITISED = ["gcc", *STRICT, "-fsanitize=address,undefined,float-cast-overflow"]
SANITISED += ["-fno-sanitize-recover=all"]
CROSS = {"arm-none-eabi-gcc": "-mcpu=cortex-m0plus", "avr-gcc": "-mmcu=atmega328p"}
ARDUINO = Path("/usr/share/arduino/hardware/arduino/avr")
ARDUINO_CORE = ["main.cpp", "hooks.c", "wiring.c", "wiring_digital.c", "Print.cpp"]
ARDUINO_CORE += ["HardwareSerial.cpp", "HardwareSerial0.cpp"]
UNO = ["-mmcu=atmega328p", "-DF_CPU=16000000L", "-Os", "-ffunction-sections"]
UNO += [f"-I{ARDUINO / folder}" for folder in ("cores/arduino", "variants/standard")]


def needs(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("PLANTFIT_COMPILERS") else pytest.skip)(f"no {program}")


def tool(*command, given=""):
    needs(command[0]) if "/" not in command[0] else None
    done = subprocess.run(command, input=given, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def on_simavr(chip, program):
    """What it prints on its UART before it sleeps with interrupts off."""
    needs("simavr")
    command = ["simavr", "-m", chip, "-f", "16000000", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


def as_cpp(sketch):
    """As the Arduino IDE compiles it."""
    Path("sketch.cpp").write_text(f'#include <Arduino.h>\n#include "{sketch}"\n')
    return "sketch.cpp"


def built(source, main, **options):
    """A function that gives what `main` prints, as rows of numbers."""
    plantfit.export_c(source, name="it", **options)
    Path("main.c").write_text(
        '#include <math.h>\n#include <stdio.h>\n#include "it.h"\n'
        f"int main(void) {{ it_state s; {main} return 0; }}\n"
    )
    tool(*SANITISED, "it.c", "main.c", "-o", "main")
    return lambda rows=(): np.loadtxt(
        tool("./main", given="\n".join(" ".join(map(str, row)) for row in rows)).splitlines()
    )


@pytest.mark.parametrize("seed", range(1, 5))
def test_words_are_the_kernels_on_a_random_table(seed):
    table, random = random_table(seed), np.random.default_rng(seed)
    setpoint, measured, drive = (table.ports[n] for n in ("setpoint", "measured", "drive"))
    rows = [
        (random.choice([0, setpoint.span, random.integers(setpoint.span)]), reading)
        for reading in [*random.integers(0, 0.98 * measured.span, 300), measured.span]
    ]
    kernel, expected = table.start(), []
    kernel.words[drive.place] = 1000
    for kernel.words[setpoint.place], kernel.words[measured.place] in np.array(rows).tolist():
        fault = kernel.step()
        expected.append([-1 if fault else kernel.words[drive.place], fault])
    run = built(
        table,
        """int a, b; it_init_words(&s, 1000);
        while (scanf("%d %d", &a, &b) == 2) {
            a = it_step_words(&s, a, b); printf("%d %d\\n", a, s.fault); }""",
    )
    assert run(rows).tolist() == expected and expected[-1][1] == faults.LIMIT


def test_floats_hold_a_setpoint_and_a_bad_value_latches_the_safe_drive():
    run = built(
        rc_controller(),
        """const float bad[][2] = {{2, NAN}, {2, 1e38f}, {2, 3.1f}, {NAN, 1}, {INFINITY, 1}};
        for (int i = 0; i < 5; i++) {
            float y = 0; it_init(&s, i ? 0 : NAN);
            for (int k = 0; k < 300; k++) y += 0.04877f * (it_step(&s, 2, y) - y);
            float at_once = it_step(&s, bad[i][0], bad[i][1]), later = it_step(&s, 2, y);
            printf("%f %f %f %d\\n", y, at_once, later, s.fault); }""",
        safe=0.25,
        limits=(-1, 3),
    )
    codes = [faults.SENSOR, faults.SENSOR, faults.LIMIT, faults.SETPOINT, faults.SETPOINT]
    assert run() == pytest.approx(np.array([[2, 0.25, 0.25, code] for code in codes]), abs=1e-4)


def test_a_model_with_dead_time_runs_as_it_does_in_python():
    model = heater_controller().model
    u = np.repeat(np.random.default_rng(0).uniform(*model.input_range, 20), 25)
    main = 'float u; it_init(&s); while (scanf("%f", &u) == 1) printf("%.9g\\n", it_step(&s, u));'
    assert model.input_lag > 1
    assert built(model, main)(u[:, None]) == pytest.approx(model.simulate(u), abs=0.01)


def test_a_model_of_several_channels_takes_and_gives_arrays():
    random = np.random.default_rng(0)
    u = np.repeat(random.uniform(-1, 1, (60, 3)), 10, axis=0)
    y = lfilter([0, 0.1], [1, -0.9], u @ [[1, 0.3], [-0.5, 1], [0.2, 0.7]], axis=0)
    model = plantfit.fit(plantfit.Record(u, y + random.normal(0, 1e-3, y.shape), 0.1), "linear")
    run = built(
        model,
        """float u[3], y[2]; it_init(&s);
        while (scanf("%f %f %f", u, u + 1, u + 2) == 3) {
            it_step(&s, u, y); printf("%.9g %.9g\\n", y[0], y[1]); }""",
    )
    assert run(u) == pytest.approx(model.simulate(u), abs=1e-3)
    with pytest.raises(TableError, match="Use --to c"):
        plantfit.export_c(model, arduino=True)


def test_a_controller_of_several_channels_gives_the_kernels_drives():
    table = plantfit.compile_table(plantfit.design(two_heaters(), setpoints=(40, 50)))
    kernel, readings = table.start(), {"measured T1": 41.0, "measured T2": 43.5, "measured fan": 20}
    given = {"setpoint T1": 42, "setpoint T2": 44, **readings}
    kernel["drive Q1"], kernel["drive Q2"] = 30, 35
    expected, _ = kernel.play(
        {n: np.full(5, v) for n, v in given.items()}, ["drive Q1", "drive Q2"]
    )
    run = built(
        table,
        """float u[] = {30, 35}, r[] = {42, 44}, y[] = {41, 43.5f, 20}; it_init(&s, u);
        for (int k = 0; k < 6; k++) {
            if (k == 5) y[1] = NAN;
            it_step(&s, r, y, u); printf("%.9g %.9g\\n", u[0], u[1]); }""",
    )
    assert run() == pytest.approx(np.vstack([expected, [0, 0]]), abs=1e-4) and np.ptp(expected) > 1


@pytest.mark.parametrize("compiler", CROSS)
def test_it_builds_for_small_chips_and_needs_no_library(compiler):
    for source in (heater_controller(), heater_controller().model, random_table(1)):
        plantfit.export_c(source, name="it")
        tool(compiler, CROSS[compiler], *STRICT, "-c", "it.c")
        outside = tool(compiler.replace("gcc", "nm"), "-u", "-f", "posix", "it.o").splitlines()
        assert all(symbol.startswith("__") for symbol in outside)  # The compiler's own arithmetic


def test_words_are_the_kernels_where_int_has_16_bits():
    table = random_table(2)
    kernel, total = table.start(), 0
    setpoint, measured, drive = (table.ports[n] for n in ("setpoint", "measured", "drive"))
    kernel.words[drive.place] = 0
    for k in range(100):
        kernel.words[setpoint.place] = k * 9999991 % setpoint.span
        kernel.words[measured.place] = k * 7777777 % (measured.span // 2)
        assert kernel.step() == 0
        total = (31 * total + kernel.words[drive.place]) % 2**32
    plantfit.export_c(table, name="it")
    Path("main.c").write_text("""
        #include <avr/io.h>
        #include "it.h"
        static void put(char c) { while (!(UCSR0A & 1 << UDRE0)); UDR0 = c; }
        int main(void) {
            static it_state s; uint32_t total = 0; it_init_words(&s, 0); UCSR0B = 1 << TXEN0;
            for (int32_t k = 0; k < 100; k++) total = 31 * total + it_step_words(
                &s, k * 9999991 % IT_SETPOINT_SPAN, k * 7777777 % (IT_MEASURED_SPAN / 2));
            for (int at = 28; at >= 0; at -= 4) put("0123456789abcdef"[total >> at & 15]);
            put('\\n'); SMCR = 1; __asm__("cli\\nsleep");
        }""")
    tool("avr-gcc", "-mmcu=atmega2560", "-Os", "it.c", "main.c", "-o", "main.elf")
    assert f"{total:08x}" in on_simavr("atmega2560", "main.elf")


def test_the_sketch_holds_its_setpoint_on_an_uno_and_goes_safe_when_the_sensor_falls_out():
    ranges = {"input_range": (0, 255), "output_range": (0, 5)}
    controller = plantfit.design(plantfit.from_continuous([5 / 255], [0.1, 1], 0.01, **ranges))
    _, source, sketch = plantfit.export_c(controller, name="it", arduino=True)
    text = sketch.read_text().replace("CHECKED = false", "CHECKED = true")
    sketch.write_text(re.sub(r"float setpoint = .*", "float setpoint = 2;", text))
    # simavr has nothing behind its pins, so the circuit takes the place of two of the core's calls.
    Path("circuit.c").write_text("""
        #include <Arduino.h>
        static float volts; static int level; static uint32_t last;
        void analogWrite(uint8_t pin, int value) { level = value; }
        int analogRead(uint8_t pin) {
            const uint32_t now = micros();
            volts += (level * 5.0f / 255 - volts) * (1 - exp((now - last) / -1e5f));
            last = now;
            if (now > 1900000 && !level) { SMCR = 1; __asm__("cli\\nsleep"); }
            return now > 1000000 ? 0 : lround(volts * 1023 / 5);
        }""")
    files = [*(ARDUINO / "cores/arduino" / name for name in ARDUINO_CORE), source, "circuit.c"]
    tool("avr-gcc", *UNO, "-Wl,--gc-sections", *files, as_cpp(sketch), "-o", "it.elf")
    lines = re.findall(r"reading:(\S+) drive:(\S+) fault:(\d+)", on_simavr("atmega328p", "it.elf"))
    rows = np.array(lines, dtype=float)
    assert rows[5:8] == pytest.approx(np.tile([2, 102, 0], (3, 1)), rel=0.03)
    assert len(rows) >= 16 and rows[-1, 1] == 0 and rows[-1, 2] not in (0, faults.OVERRUN)


@pytest.mark.parametrize("source", [rc_controller, lambda: rc_controller().model])
def test_the_sketch_compiles_without_warnings_and_edits_to_it_are_kept(source):
    *_, sketch = plantfit.export_c(source(), "out", name="it", arduino=True)
    assert sketch == Path("out/it/it.ino")
    tool("avr-g++", *UNO, "-Wall", "-Wextra", "-Werror", "-c", as_cpp(sketch))
    sketch.write_text("mine")
    assert len(plantfit.export_c(source(), "out", name="it", arduino=True)) == 2
    assert sketch.read_text() == "mine"


def test_names_stay_text():
    nasty = plantfit.Channel("a */ #error /* ??/\n°", "\\")
    model = replace(rc_controller().model, input=nasty, output=nasty)
    header, source, sketch = plantfit.export_c(model, name="it", arduino=True)
    tool("gcc", *STRICT, "-c", str(source))
    assert len(re.findall(r"^// The .*#error.*\"$", sketch.read_text(), re.M)) == 2
    assert header.read_text().isascii()
    with pytest.raises(TableError, match="cannot start a name"):
        plantfit.export_c(model, name="../it")


def test_a_name_that_was_not_given_replaces_nothing():
    first, second = (plantfit.export_c(rc_controller()) for _ in range(2))
    assert (first[0].name, second[1].name) == ("controller.h", "controller_2.c")
