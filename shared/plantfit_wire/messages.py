"""The kinds of frame and their payloads. docs/wire.md describes each."""

PROTOCOL = 2

# From the host. All but PING get OK or REFUSED with the same tag.
HELLO = 33
STATUS = 34
PING = 35
BEGIN = 36
CHUNK = 37
STORE = 38
READ = 39
START = 40
SWAP = 41
SET = 42
STOP = 43
CLEAR = 44
REPLAY = 45
ZERO = 46

# With this tag a HELLO holds no control character, so it does no harm at a REPL.
HELLO_TAG = 66

# From the board. SAMPLES and PROGRESS carry the tag of the START or REPLAY that they follow.
OK = 64
REFUSED = 65
SAMPLES = 66
PROGRESS = 67

# What STORE and READ name.
RIG = 0
TABLE = 1
LOADED_DESCRIPTION = 2

WORD = "<I"  # BEGIN's size, CHUNK's offset, SET's setpoint, the index of SAMPLES' first sample
PLACED_WORD = "<II"  # SET with several channels, once for each: a place in the table, a setpoint
SEALED = "<BI"  # STORE: what, CRC-32 of the upload. READ: what, offset
PROGRESS_FIELDS = "<BBI"  # still running or sending, fault, samples taken

CHUNK_BYTES = 240  # With its frame, this fits the smallest receive buffer of any port.
COUNT_MASK = 0x3FFFFFFF  # Sample counters wrap here, to stay small integers on the board.
LEASE_MS = 750  # An experiment ends this long after the host's last frame.
LONGEST_TIMER_US = 50_000  # Longer periods count timer ticks, so that the guards stay alert.


def timer_ticks(period_us: int) -> int:
    """Timer ticks to a sample. A period must be a whole multiple of this many microseconds."""
    return (period_us + LONGEST_TIMER_US - 1) // LONGEST_TIMER_US


def usual_slots(channels: int) -> int:
    """The samples that the board's log holds unless a plan asks for more."""
    slots = 1024
    while slots * channels > 3072:
        slots //= 2
    return slots


def run_words(plan: "dict") -> "tuple[int, ...]":  # type: ignore[type-arg]
    """What a plan fixes in the tick's state, and machine code has built in."""
    ticks = timer_ticks(plan["period_us"])
    leased = 0 if plan["standalone"] else 1 << 29
    logging = plan["channels"], plan.get("every", 1) - 1, plan["timed"]
    return (plan["period_us"] // ticks, ticks - 1, leased) + logging  # noqa: RUF005
