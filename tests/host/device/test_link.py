import random
import struct
from binascii import crc32

import numpy as np
import pytest

import plantfit
from plantfit.device import ports
from plantfit.emulator.board import Emulator
from plantfit.emulator.plants import PLANTS
from plantfit.emulator.port import EmulatedPort
from plantfit.errors import BoardError
from plantfit.rigs.templates import template
from plantfit.tables.linking import Plan, link
from plantfit_wire import frames, messages
from support.rigs import board_with, rc_controller


class NoisyPort(EmulatedPort):
    """Damages a share of the writes in each direction, and stalls."""

    def __init__(self, emulator, seed, share):
        super().__init__(emulator)
        self.draw, self.share, self.faults = random.Random(seed), share, 0
        self.received = bytearray()

    def damaged(self, data):
        draw = self.draw
        if not data or draw.random() > self.share:
            return data
        self.faults += 1
        at, size = draw.randrange(len(data)), draw.randint(1, 8)
        head, tail = data[:at], data[at:]
        kind = draw.choice(["flip", "drop", "repeat", "insert", "stall", "twice"])
        if kind == "stall":
            self.emulator.run(draw.uniform(0, 0.15))
        return {
            "flip": head + bytes([tail[0] ^ 1 << draw.randrange(8)]) + tail[1:],
            "drop": head + tail[size:],
            "repeat": head + tail[:size] + tail,
            "insert": head + draw.randbytes(size) + tail,
            "stall": data,
            "twice": data + data,
        }[kind]

    def write(self, data):
        return super().write(self.damaged(bytes(data)))

    def read(self, size=1):
        if len(self.received) < size:
            data = super().read(size - len(self.received))
            data += bytes(self.emulator.outgoing)
            self.emulator.outgoing.clear()
            self.received += self.damaged(data)
        data = bytes(self.received[:size])
        del self.received[:size]
        return data


def rc_emulator(**options):
    return Emulator(PLANTS["rc"](), template("rc"), **options)


def test_ten_thousand_link_faults_let_nothing_wrong_through():
    settings = {"period": "50ms", "hold": "50ms", "samples": 300}
    with plantfit.connect(EmulatedPort(rc_emulator())) as board:
        truth = plantfit.record(board, **settings)
        table = plantfit.upload(board, rc_controller())
    faults = lost = whole = ended = 0
    for seed in range(1000):
        port = NoisyPort(rc_emulator(), seed, 0.2)
        try:
            with plantfit.connect(port) as board:
                plantfit.upload(board, plantfit.Table(table.content))
                assert port.emulator.flash.files["plantfit.table"] == table.content
                assert plantfit.download(board) == table
                record = plantfit.record(board, **settings)
                assert len(record) == 300
                whole += 1
        except plantfit.FaultError as error:  # Several pings in a row were lost.
            assert error.fault == "host_silent"
            record = error.record
            ended += 1
        arrived = np.isfinite(record.y)
        assert (record.y[arrived] == truth.y[: len(record)][arrived]).all()
        assert (record.u[arrived] == truth.u[: len(record)][arrived]).all()
        assert (~arrived).sum() == record.info["samples_lost"]
        faults, lost = faults + port.faults, lost + record.info["samples_lost"]
        if faults >= 10_000:
            break
    assert faults >= 10_000 and lost > 1000 and whole > 5 * ended


def test_control_bytes_upload_exactly_and_a_cut_at_any_byte_keeps_the_old_table():
    board, emulator = board_with("rc")
    with board:
        old = plantfit.upload(board, rc_controller()).content
        new = link(
            plantfit.compile_table(rc_controller(0.5)), template("rc"), Plan(setpoint=1)
        ).content
        assert {3, 4, 10, 13} <= set(new)
        sent = frames.encode(messages.BEGIN, 1, struct.pack(messages.WORD, len(new)))
        for tag, at in enumerate(range(0, len(new), 240), 2):
            sent += frames.encode(
                messages.CHUNK, tag, struct.pack(messages.WORD, at) + new[at : at + 240]
            )
        sent += frames.encode(
            messages.STORE, 0, struct.pack(messages.SEALED, messages.TABLE, crc32(new))
        )
        for byte in sent:
            assert emulator.flash.files["plantfit.table"] == old
            emulator.incoming.append(byte)
            emulator.run(0.0001)
        assert plantfit.download(board).content == new
        board.link.write(sent[: len(sent) // 2])
        assert (
            plantfit.upload(board, rc_controller()).content
            == old
            == plantfit.download(board).content
        )


def test_the_loop_does_not_wait_for_a_host_that_stops_reading():
    def stop_reading_but_ping(session):
        if session.count > 500 and not paused:
            paused.append(True)
            for _ in range(12):
                board.link.send(messages.PING)
                port.emulator.run(0.1)

    paused, settings = [], {"period": "250us", "duration": 3}
    with plantfit.connect(EmulatedPort(rc_emulator())) as board:
        truth = plantfit.record(board, **settings)
    port = EmulatedPort(rc_emulator(capacity=4096))
    with plantfit.connect(port) as board:
        record = plantfit.record(board, watch=stop_reading_but_ping, **settings)
    arrived = np.isfinite(record.y)
    assert len(record) == 12_000 and 2000 < record.info["samples_lost"] == (~arrived).sum()
    assert (record.y[arrived] == truth.y[arrived]).all()


def test_a_run_crosses_a_wrap_of_the_microsecond_clock():
    runs = []
    for start in (0, 2**30 - 1_500_000):
        with plantfit.connect(EmulatedPort(rc_emulator(ticks_start=start))) as board:
            runs.append(plantfit.record(board, duration=4).y)
    assert len(runs[1]) == 800 and (runs[0] == runs[1]).all()


def test_a_repeated_start_starts_once():
    port = EmulatedPort(rc_emulator())
    write = port.write
    port.write = lambda data: write(data + data)
    with plantfit.connect(port) as board:
        assert len(plantfit.record(board, samples=100)) == 100


def test_boot_chatter_and_a_reset_on_opening_are_waited_out():
    emulator = rc_emulator()
    emulator.outgoing += b"ets Jul 29 2019 12:21:46\r\nrst:0x1 (POWERON_RESET)\xa5\x5a\xff\r\n"
    emulator.hung = True
    emulator.events.append(
        (1.5, lambda: (emulator.incoming.clear(), setattr(emulator, "hung", False)))
    )
    with plantfit.connect(EmulatedPort(emulator)) as board:
        assert board.identity["firmware"] == plantfit.__version__


def test_a_reset_during_a_run_is_named():
    board, emulator = board_with("rc")

    def reset(session):
        if session.count > 100 and emulator.chip.timers:
            emulator.power_cycle()

    with board, pytest.raises(BoardError, match="was reset"):
        plantfit.record(board, watch=reset)


def test_an_unplugged_cable_is_named_and_the_file_keeps_what_came():
    board, _ = board_with("rc")

    def unplug(session):
        def gone(*_):
            raise OSError(5, "Input/output error")

        if session.count > 100:
            board.link.port.read = board.link.port.write = gone

    with board, pytest.raises(BoardError, match="Check the cable"):
        plantfit.record(board, watch=unplug, out="cut.csv")
    assert 100 < len(plantfit.read("cut.csv")) < 200


def test_other_firmware_is_named(monkeypatch):
    monkeypatch.setattr("plantfit.device.board.__version__", "9.0")
    with pytest.raises(BoardError, match="plantfit flash"):
        plantfit.connect("emulator:rc")


def test_a_busy_or_missing_port_is_named(tmp_path):
    pty = pytest.importorskip("pty")
    import os

    ends = pty.openpty()
    with ports.open_port(os.ttyname(ends[1])), pytest.raises(BoardError, match="busy"):
        plantfit.connect(os.ttyname(ends[1]))
    for end in ends:
        os.close(end)
    with pytest.raises(BoardError, match="Check its name"):
        plantfit.connect(str(tmp_path / "missing"))


@pytest.mark.parametrize(("vendors", "message"), [([], "No board"), ([0x2E8A, 0x303A], "Several")])
def test_only_a_lone_board_is_found(monkeypatch, vendors, message):
    from types import SimpleNamespace

    found = [SimpleNamespace(device=f"COM{i}", vid=vid) for i, vid in enumerate([None, *vendors])]
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: found)
    with pytest.raises(BoardError, match=message):
        ports.find_port()
    found[1:] = [SimpleNamespace(device="COM7", vid=0x2E8A)]
    assert ports.find_port() == "COM7"
