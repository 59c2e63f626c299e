from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from port_mocks import TICKS, Port

STEP_MS = 10


def opened(**settings):
    port = Port()
    port.now_us = 1000 * (TICKS - 3000)  # The millisecond counter wraps after 3 s.
    config = {"kind": "relay", "pin": 5, "window": 2.0, "safe": 0} | settings
    return port, port.load().open_drive(config)


def states(port, relay, levels):
    seen = []
    for level in levels:
        relay.write(level)
        relay.service()
        seen.append(port.duty[5])
        port.now_us += 1000 * STEP_MS
    return seen


@pytest.mark.parametrize("share", [0, 0.01, 0.04, 0.3, 0.5, 0.96, 0.99, 1])
def test_mean_power_is_right_even_where_pulses_would_be_too_short(share):
    seen = states(*opened(), [round(65535 * share)] * 20_000)
    assert sum(seen) / len(seen) == pytest.approx(share, abs=0.003)


@given(st.lists(st.sampled_from([0, 1, 900, 30000, 65000, 65535]), min_size=2, max_size=40))
def test_it_never_chatters_whatever_the_level_does(pattern):
    seen = states(*opened(), (pattern * 1000)[:1000])
    closings = [k for k, pair in enumerate(pairwise([0, *seen])) if pair == (0, 1)]
    assert all((b - a) * STEP_MS >= 2000 for a, b in pairwise(closings))
    runs = [(closed, len(list(run))) for closed, run in groupby(seen)][1:-1]
    assert all(length * STEP_MS >= 100 for closed, length in runs if not closed)


def test_a_demand_after_a_rest_is_met_at_once():
    port, relay = opened()
    assert states(port, relay, [0] * 250 + [30000])[-2:] == [0, 1]


@pytest.mark.parametrize("invert", [False, True])
def test_off_opens_it_at_once(invert):
    port, relay = opened(invert=invert)
    assert port.history[5] == [invert]
    assert states(port, relay, [65535]) == [not invert]
    relay.off()
    assert port.duty[5] == invert


def test_an_interrupt_that_switches_off_during_service_wins():
    port, relay = opened()
    relay.write(65535)
    put = port.put

    def interrupted(pin, duty):
        port.put = put
        relay.off()
        put(pin, duty)

    port.put = interrupted
    relay.service()
    assert port.history[5][-2:] == [1, 0]
