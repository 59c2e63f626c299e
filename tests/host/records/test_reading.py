"""One log, saved in the ways that people save them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import plantfit
from plantfit.errors import DataError
from plantfit.records import sheet
from plantfit.records.reading import read_values

RANDOM = np.random.default_rng(0)
U = RANDOM.choice([0.0, 200.0], 60)
Y = RANDOM.normal(900, 800, 60).round(3)
ROWS = [(20 * k, u, y) for k, (u, y) in enumerate(zip(U.tolist(), Y.tolist(), strict=True))]


def clock(ms):
    return datetime.datetime(2024, 3, 4, 23, 59, 59, 500_000) + datetime.timedelta(milliseconds=ms)


def lines(form, heading="time_ms,pwm,rpm\n"):
    return heading + "".join(form.format(t=t, s=t / 1000, u=u, y=y, c=clock(t)) for t, u, y in ROWS)


CLEAN = lines("{t},{u},{y}\n")
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": EUROPEAN,
    "tabs and decimal commas": EUROPEAN.replace(";", "\t"),
    "quoted decimal commas": '"' + EUROPEAN.strip().replace(";", '","').replace("\n", '"\n"') + '"',
    "thousands": lines('{t},{u},"{y:,.3f}"\n'),
    "title, BOM and Windows line ends": "\ufeff" + f"Run 3;;\n\n{EUROPEAN}".replace("\n", "\r\n"),
    "settings above": "gain,2\nrate,50\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "units row": lines("{t},{u},{y}\n", "Time,PWM,Speed\nms,,rpm\n"),
    "units in cells": lines("{t} ms,{u},{y} rpm\n", "time,pwm,speed\n"),
    "spaces": lines("  {s}   {u}\t{y} \n", "# t [s]  u  y\n"),
    "no headings": lines("{s}, {u}, {y};\n", ""),
    "microseconds": lines("{t}000,{u},{y}\n", "micros,input,output\n"),
    "clock": lines("{c:%H:%M:%S.%f},{u},{y}\n", "clock,u,y\n"),
    "ISO dates": lines("{c:%Y-%m-%dT%H:%M:%S.%f}Z,{u},{y},fine\n", "when,u,y,note\n"),
    "day first": lines("{c:%d/%m/%Y %H:%M:%S.%f};{u};{y}\n", "when;u;y\n"),
    "month names": lines("{c:%d %b %Y %H:%M:%S.%f},{u},{y}\n", "when,u,y\n"),
    "newest first": "time_ms,u,y\n" + "".join(f"{t},{u},{y}\n" for t, u, y in ROWS[::-1]),
    "serial messages": "boot v1.2\nready\n" + CLEAN.replace("\n400,", "\nlow cell\n400,") + "done",
    "serial labels": lines("ms:{t} pwm={u}, rpm: {y}\n", "Starting\n"),
    "serial monitor": lines("10:00:00.123 -> {t},{u},{y}\n", "10:00:00.001 -> millis,pwm,rpm\n"),
}


def saved(tmp_path, text):
    (tmp_path / "log.csv").write_bytes(text.encode())
    return tmp_path / "log.csv"


def assert_is_the_log(record):
    assert record.period == 0.02
    assert record.u.tolist() == U.tolist()
    assert record.y == pytest.approx(Y, rel=1e-15)
    assert not record.findings


@pytest.mark.parametrize("form", FORMS)
def test_text(tmp_path, form):
    assert_is_the_log(plantfit.read(saved(tmp_path, FORMS[form])))


def test_workbook(tmp_path):
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame([["Notes"]]).to_excel(book, sheet_name="About", index=False)
        table = pd.DataFrame(ROWS, columns=["Time [ms]", "Duty (%)", "Speed (rpm)"])
        table.to_excel(book, sheet_name="Run", index=False, startrow=2, startcol=1)
    record = plantfit.read(tmp_path / "log.xlsx")
    assert_is_the_log(record)
    assert record.output == plantfit.Channel("Speed", "rpm")


def test_named_vectors(tmp_path):
    savemat(tmp_path / "log.mat", {"run": {"u": U, "y": Y[:, None]}, "Ts": 0.02, "note": "hello"})
    np.savez(tmp_path / "log.npz", volts=U, height=Y, fs=50)
    assert_is_the_log(plantfit.read(tmp_path / "log.mat"))
    assert_is_the_log(plantfit.read(tmp_path / "log.npz", input="VOLTS"))


def test_an_encoder_is_unwrapped(tmp_path):
    text = "".join(f"{k % 2},{(k * 900 + 32768) % 65536 - 32768}\n" for k in range(200))
    assert np.all(np.diff(plantfit.read(saved(tmp_path, text), 1, 2, period=1).y) == 900)


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (lines("{t},{u},{y},{y}\n", "time_ms,a,b,c\n"), {}, r"--input(.|\n)*4  c: 60 values"),
        (CLEAN, {"output": "speed"}, r"no column 'speed'(.|\n)*rpm"),
        (CLEAN, {"input": 2, "output": "PWM"}, "different columns"),
        (lines("{u},{y}\n", "u,y\n"), {}, "--period"),
        (lines("{t},{u},{y}\n", "time,u,y\n"), {}, "--time-unit"),
        (lines('{t},1,"1,{t:03}"\n')[:600].rpartition("\n")[0], {}, "thousands"),
        ("", {}, "no table"),
        (CLEAN.encode("utf-16").decode("latin-1"), {}, "UTF-8"),
    ],
    ids=range(8),
)
def test_ambiguous_files_name_the_cause(tmp_path, text, options, cause):
    with pytest.raises(DataError, match=cause):
        plantfit.read(saved(tmp_path, text), **options)


@pytest.mark.parametrize("name", ["a.xlsx", "a.mat", "a.npz", "a.xls", "a.csv"])
def test_damaged_files(tmp_path, name):
    (tmp_path / name).write_bytes(np.random.default_rng(1).bytes(3000))
    with pytest.raises(DataError, match=name):
        plantfit.read(tmp_path / name)


def test_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet, "MOST_SAMPLES", 50)
    with pytest.raises(DataError, match="limit of 50 samples"):
        plantfit.read(saved(tmp_path, CLEAN))


@pytest.mark.parametrize(
    "text", ["1\n2.5\n-3", "level\n1\n2,5\n-3\n", "t;u\n0;1\n1;2,5\n2;-3\n", "0 1\n1 2.5\n2 -3\n"]
)
def test_one_column_of_values(tmp_path, text):
    assert read_values(saved(tmp_path, text)) == [1, 2.5, -3]
