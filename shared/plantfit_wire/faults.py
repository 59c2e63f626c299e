"""Why a loop stopped. Zero means that nothing is wrong."""

SENSOR = 1
LIMIT = 2
SPEED = 3
NO_RESPONSE = 4
MODEL_MISMATCH = 5
OVERRUN = 6
HOST_SILENT = 7
EXCEPTION = 8
WATCHDOG = 9
SETPOINT = 10
RINGING = 11

NAMES = (
    "none",
    "sensor",
    "limit",
    "speed",
    "no_response",
    "model_mismatch",
    "overrun",
    "host_silent",
    "exception",
    "watchdog",
    "setpoint",
    "ringing",
)
