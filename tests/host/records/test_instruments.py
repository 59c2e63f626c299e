"""Logs as instruments, printers, home automation and MATLAB write them."""

import json
from pathlib import Path

import hdf5storage
import numpy as np
import pytest
from click.testing import CliRunner
from scipy import signal
from scipy.io import savemat

import plantfit
from plantfit import Channel
from plantfit.cli import main
from plantfit.errors import DataError

K = np.arange(600)
U = np.repeat(np.random.default_rng(0).choice([0.0, 3.0], 30), 20)
Y = (signal.lfilter([0, 0.1], [1, -0.9], U) + np.random.default_rng(1).normal(0, 0.01, 600)).round(
    4
)
CHANGES = np.flatnonzero(np.diff(U, prepend=-1))


def written(name, form, *columns, head=""):
    Path(name).write_text(
        head + "".join(form.format(*row) + "\n" for row in zip(*columns, strict=True))
    )
    return name


def assert_is_the_log(record, period, codes=()):
    assert record.period == pytest.approx(period, rel=1e-9)
    assert record.u == pytest.approx(U) and record.y == pytest.approx(Y, abs=1e-6)
    assert tuple(finding.code for finding in record.findings) == codes


@pytest.mark.parametrize(("first", "step"), [(5023, 2), (0, 2), (5023, 1), (0, 10)])
def test_whole_times_with_no_unit_are_asked_about(first, step):
    log = written("log.csv", "{},{},{}", first + step * K, U, Y, head="time,pwm,rpm\n")
    with pytest.raises(DataError, match="--time-unit"):
        plantfit.read(log)
    assert_is_the_log(plantfit.read(log, time_unit="ms"), step / 1000)


@pytest.mark.parametrize("first", [0, 1])
def test_steps_of_one_are_seconds_and_say_so(first):
    log = written("log.csv", "{},{},{}", first + K, U, Y, head="time,pwm,rpm\n")
    assert_is_the_log(plantfit.read(log), 1, ("time-unit",))
    assert_is_the_log(plantfit.read(log, period="50ms"), 0.05)


@pytest.mark.parametrize("head", ["", "Time (s),Volt\n", "x-axis,1\nsecond,Volt\n"])
def test_one_file_a_channel(head):
    files = [
        written(name, "{:.3f},{}", K / 1000 - 0.1, values, head=head)
        for name, values in (("scope_input.csv", U), ("scope_output.csv", Y))
    ]
    for options in ({}, {"period": "1ms"}, {"period": "1ms", "input": 2}):
        with pytest.raises(DataError, match="a clock and one signal"):
            plantfit.read(files[0], **options)
    assert_is_the_log(plantfit.read(files), 0.001)
    assert_is_the_log(plantfit.read(files[::-1], "scope_input", period="1ms"), 0.001)


def test_files_join_on_their_times_and_not_their_rows():
    written("a.csv", "{},{}", 10 * K[100:], U[100:], head="time_ms,pwm\n")
    written("b.csv", "{},{}", K[:500] / 100, Y[:500], head="time (s),rpm\n")
    record = plantfit.read(["a.csv", "b.csv"])
    assert record.u.tolist() == U[100:500].tolist() and record.y == pytest.approx(Y[100:500])
    fitted = CliRunner().invoke(
        main, ["fit", "a.csv", "b.csv", "--method", "arx", "--na", "1", "--nb", "1", "--json"]
    )
    assert json.loads(fitted.stdout)["gain"] == pytest.approx(1, rel=0.02)


def test_labels_that_repeat_in_a_line():
    form = "Stats {:.1f}: plate: temp={} pwm={} tip: target=200 temp={} pwm={}"
    log = written("printer.log", form, K + 812.5, Y, U, Y[::-1], U[::-1])
    with pytest.raises(DataError, match=r"plate.temp(.|\n)*tip.pwm"):
        plantfit.read(log)
    assert_is_the_log(plantfit.read(log, "plate.pwm", "plate temp"), 1)
    assert plantfit.read(log, "tip.pwm", "tip.temp").y.tolist() == Y[::-1].tolist()
    log = written("plain.log", "t={} t={} pwm={}", Y, Y[::-1], U)
    assert_is_the_log(plantfit.read(log, "pwm", "t 1", period=2), 2)


@pytest.mark.parametrize("start", ["Stats {0:.1f}: ", ""])
def test_a_jobs_clock_does_not_cut_the_record(start):
    job = np.cumsum(np.random.default_rng(0).choice([0, 0.8, 1], 600)) % 150
    log = written("printer.log", start + "job_time={1:.3f} temp={2} pwm={3}", K, job, Y, U)
    record = plantfit.read(log, period="1s")
    assert_is_the_log(record, 1, () if start else ("period",))


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-2.0e-03,4.0e-05\n", "{},{},{},"),
        ("Sample Interval,4e-5\nRecord Length,600\n\nn,a,b\n", "{},{},{}"),
        ("# run 7, sample rate: 25 kHz, gain: 3\nu y\n", "{1} {2}"),
        ("Sampling period (us);40\nu;y\n", "{1};{2}"),
        ("% Ts = 0.04 ms\nu\ty\n", "{1}\t{2}"),
        ("LabVIEW Measurement\t\nDelta_X\t4,0E-5\t4,0E-5\nX_Value\ta\tb\tComment\n", "\t{1}\t{2}"),
    ],
)
def test_a_period_in_the_header(head, form):
    log = written("log.txt", form, K, U, Y, head=head)
    assert_is_the_log(plantfit.read(log), 4e-5)
    if head.startswith("X,"):
        assert_is_the_log(plantfit.read(log, time="X"), 4e-5)


def test_one_channel_files_with_the_period_in_their_headers():
    head = "X,CH1,Start,Increment,\nSequence,VOLT,-2.0e-03,4.0e-05\n"
    files = [written(f"{name}.csv", "{},{},", K, s, head=head) for name, s in (("u", U), ("y", Y))]
    assert_is_the_log(plantfit.read(files), 4e-5)


def test_a_first_column_that_ticks_is_the_time():
    log = written("log.lvm", "{:.6f}\t{}\t{}", K * 4e-5, U, Y, head="X_Value\tDrive\tTacho\n")
    assert_is_the_log(plantfit.read(log), 4e-5)


def named_signals():
    signals = np.zeros(2, [("Name", object), ("Data", object)])
    signals[0], signals[1] = ("drive", U), ("speed", Y)
    return signals


STRUCTS = {
    "array of structs": {"run": {"X": {"Data": K * 0.05}, "Y": named_signals()}},
    "iddata": {"z": {"OutputData": Y, "InputData": U, "Ts": 0.05}},
    "deep": {"a": {"b": {"c": {"u": U}, "y": Y}, "settings": {"fs": 20.0}}},
    "own times": {
        "pwm": {"time": CHANGES * 0.05, "signals": {"values": U[CHANGES]}},
        "rpm": {"time": K * 0.05, "signals": {"values": Y}},
    },
}


@pytest.mark.parametrize("version", ["7", "7.3"])
@pytest.mark.parametrize("kind", STRUCTS)
def test_matlab_structs(kind, version):
    if version == "7":
        savemat("log.mat", STRUCTS[kind])
    else:
        hdf5storage.savemat("log.mat", STRUCTS[kind], store_python_metadata=False)
    assert_is_the_log(plantfit.read("log.mat"), 0.05, ("events",) * (kind == "own times"))


@pytest.mark.parametrize("order", ["events first", "events last", "in time"])
def test_events_among_samples(order):
    events = [(k, f"pwm: {50 + 0.3 * k:.3f} {U[k]}") for k in CHANGES]
    samples = [(k, f"{50 + 0.3 * k:.3f} {Y[k]}") for k in K]
    rows = {"events first": events + samples, "events last": samples + events}
    log = written("heater.txt", "{[1]}", rows.get(order, sorted(events + samples)))
    assert_is_the_log(plantfit.read(log), 0.3, ("events",))


def test_an_event_between_samples_counts_for_its_share_of_the_period():
    log = written("log.txt", "{} {}", K / 2, Y, head="pwm: 10.0 0\npwm: 20.125 4\n")
    record = plantfit.read(log)
    assert record.u[19:22].tolist() == [0, 3, 4] and record.y[0] == Y[20]
    assert "10 s before its first value" in record.findings[0].message


@pytest.mark.parametrize(
    ("head", "form"),
    [
        ("entity_id,state,last_changed\n", "{0},{1},{3}Z"),
        ("time (s);tag;value;unit\n", "{2};{0};{1};-"),
        (",result,table,_time,_value,_field\n", ",,0,{3}Z,{1},{0}"),
        ("", "{0} {2}.5 {1}"),
    ],
)
@pytest.mark.parametrize("by_time", [False, True])
def test_long_tables(head, form, by_time):
    rows = [("sensor.room", Y[k], 60 * k) for k in K] + [
        ("number.valve", U[k], 60 * k) for k in CHANGES
    ]
    names, values, seconds = zip(
        *(sorted(rows, key=lambda r: r[2]) if by_time else rows), strict=True
    )
    dates = np.datetime64("2020-01-01T20:00:00") + np.array(seconds)
    record = plantfit.read(written("history.csv", form, names, values, seconds, dates, head=head))
    assert_is_the_log(record, 60, ("events",))
    assert record.input.name == "number.valve"


CLOCKS = np.datetime64("2024-05-01T23:50:00") + 2 * K
SETTINGS = ["Record Length,6e2,", "Sample Interval,2,", "Trigger Point,1.2e2,"] + [",,"] * 597


@pytest.mark.parametrize(
    ("head", "form", "options"),
    [
        ("", "{5},{0}.5,{1},{2}", {}),
        ("", "ok T:{2} /200.0 B:21.3 /0.0 @:{1} B@:0", {"input": "@", "output": "T", "period": 2}),
        ("[printer]\nspeed = 300\n" + "a: b\n" * 500, "Stats {0}.5: temp={2} pwm={1} target=9", {}),
        ("", "{3},123 INFO heater={1} temp={2}", {}),
        ("", "{4}.000 -> {1},{2}", {}),
        ("", '{{"t": {0}.5, "u": {1}, "y": {2}}}', {}),
        ("t,pwm,value,name\n", "{0}.5,{1},{2},mode {1}", {}),
    ],
    ids=["settings beside", "Marlin", "settings first", "logging", "midnight", "JSON", "a note"],
)
def test_other_loggers(head, form, options):
    days = [str(clock) for clock in CLOCKS]
    log = written(
        "log.txt", form, 2 * K, U, Y, days, [day[11:] for day in days], SETTINGS, head=head
    )
    assert_is_the_log(plantfit.read(log, **options), 2)


def test_a_switch_and_a_sensor_that_report_only_changes():
    coarse = np.round(Y * 4) / 4
    rows = [("switch.heater", "on" if U[k] else "off", CLOCKS[k]) for k in CHANGES]
    rows += [
        ("sensor.room", coarse[k], CLOCKS[k]) for k in np.flatnonzero(np.diff(coarse, prepend=9))
    ]
    record = plantfit.read(
        written("log.csv", "{0[0]},{0[1]},{0[2]}Z", rows, head="entity,state,at\n")
    )
    assert record.period == 2 and len(record) > 550
    assert record.y.tolist() == coarse[: len(record)].tolist()
    assert record.u.tolist() == (U[: len(record)] / 3).tolist()


def test_events_are_not_sorted_across_a_restart():
    cells = [U[k] if k in CHANGES else "" for k in K]
    log = written("log.csv", "{},{},{}", K % 400 * 20, cells, Y, head="ms,pwm,rpm\n")
    with pytest.raises(DataError, match="jumps back"):
        plantfit.read(log)


def test_an_input_that_is_blank_until_it_changes():
    cells = [U[k] if k in CHANGES else "" for k in K]
    log = written("log.csv", "{},{},{}", K * 20, cells, Y, head="ms,pwm,rpm\n")
    assert_is_the_log(plantfit.read(log), 0.02, ("events",))


def test_several_channels():
    head = "time_s,Q1,Q2,fan (%),T1,T2\n"
    log = written("log.csv", "{},{},{},{},{},{}", K, U, -U, 2 * U, Y, -Y, head=head)
    record = plantfit.read(log, ["q2", 2], "T1, T2", disturbance=["fan"])
    assert record.input == (Channel("Q2"), Channel("Q1"), Channel("fan", "%", disturbance=True))
    assert record.u.tolist() == np.c_[-U, U, 2 * U].tolist() and record.y.shape == (600, 2)
    record.save("record.csv")
    assert Path("record.csv").read_text().startswith("plantfit record,2\n")
    for again in (plantfit.read("record.csv"), plantfit.read(log, like=record)):
        assert (again.input, again.output) == (record.input, record.output)
        assert again.u.tolist() == record.u.tolist() and again.y.tolist() == record.y.tolist()
    one = plantfit.read("record.csv", "Q1", "T2")
    assert one.siso and one.y.tolist() == (-Y).tolist()
    with pytest.raises(DataError, match="different columns"):
        plantfit.read(log, "Q1,Q2", "T1", disturbance="Q2")


@pytest.mark.parametrize(
    ("files", "options", "period", "samples"),
    [
        ("millis.csv", {"time_unit": "ms"}, 0.002, None),
        ("scope_input.csv scope_output.csv", {"period": "1ms"}, 0.001, None),
        ("repeated_labels.log", {"input": "plate.pwm", "output": "plate.temp"}, 1, 1200),
        ("other_clock.log", {"period": "1s"}, 1, 1200),
        ("scope_increment.csv", {}, 4e-5, 1200),
        ("scope_increment.csv", {"time": "X"}, 4e-5, 1200),
        ("labview.lvm", {}, 4e-5, 1200),
        ("struct_array.mat", {}, 4e-5, 1200),
        ("iddata.mat", {}, 0.05, 1200),
        ("heater_events.txt", {}, 0.3, None),
        ("long_history.csv", {}, 60, 1200),
    ],
)
def test_files_that_were_once_misread(data, files, options, period, samples):
    record = plantfit.read([data / "cases" / name for name in files.split()], **options)
    assert record.period == pytest.approx(period) and len(record) == (samples or len(record))
    assert np.isfinite(record.u).all() and np.isfinite(record.y).all()
    assert len(np.unique(record.u)) < len(np.unique(record.y))
