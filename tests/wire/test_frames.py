import random

from hypothesis import given
from hypothesis import strategies as st

from plantfit_wire import frames, messages

FRAMES = st.tuples(st.integers(0, 255), st.integers(0, 255), st.binary(max_size=300))


def drain(decoder):
    return list(iter(decoder.next, None))


@given(st.lists(st.tuples(st.binary(max_size=20), FRAMES), max_size=8), st.integers(1, 50))
def test_frames_are_found_among_noise_however_the_bytes_arrive(parts, size):
    stream = b"".join(noise + frames.encode(*frame) for noise, frame in parts)
    decoder, found = frames.Decoder(), []
    for at in range(0, len(stream), size):
        decoder.feed(stream[at : at + size])
        found += drain(decoder)
    assert found == [frame for _, frame in parts]


def test_no_single_flipped_bit_gives_a_frame_or_hides_the_next():
    sound = frames.encode(5, 9, b"\x03\x04\r\n" + frames.SYNC)
    for bit in range(8 * len(sound)):
        damaged = bytearray(sound)
        damaged[bit // 8] ^= 1 << bit % 8
        decoder = frames.Decoder()
        decoder.feed(bytes(damaged) + frames.encode(1, 2))
        assert drain(decoder) == [(1, 2, b"")]


def test_fuzzed_streams_give_only_frames_that_were_sent_and_hold_little():
    draw, decoder = random.Random(0), frames.Decoder()
    sent = [(1, tag, draw.randbytes(draw.randrange(100))) for tag in range(20)]
    for _ in range(5000):
        piece = frames.encode(*draw.choice(sent))
        decoder.feed(piece[draw.randrange(3) : draw.randrange(len(piece) + 20)])
        assert set(drain(decoder)) <= set(sent)
        assert len(decoder.held) < frames.MAX_PAYLOAD + frames.HEAD + frames.TAIL


def test_hello_holds_nothing_that_a_repl_would_obey():
    hello = frames.encode(messages.HELLO, messages.HELLO_TAG)
    assert not set(hello) & {*range(1, 32), 127}
