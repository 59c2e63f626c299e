"""The kernel: runs a table's code once over its signals. docs/tables.md gives each instruction.

Signals lie in [0, 2^30). A product with a 17-bit mantissa is formed from the signal's two 15-bit
halves, so that nothing leaves int32.

The style follows the code that viper makes. Only `p` and `v` live in registers, so `v` does most
jobs. A load spills whatever else is in flight, so expressions are chains. A comparison becomes a
boolean before it branches, so tests are subtractions and shifts.
"""

import micropython
from micropython import const

# Viper folds only constants of this module; a test holds these equal to plantfit_wire.layout's.
_ENTRY = const(2)
_FULL_SCALE = const(0x3FFFFFFF)
_MANTISSA_BIAS = const(65536)
_SPLIT = const(1)
_ELSE = const(2)
_END = const(3)
_JOIN = const(4)
_PRODUCT = const(5)
_DELAY = const(6)
_PLAY = const(7)


@micropython.viper
def run(p: ptr32) -> int:
    """Returns the fault code of the row that left its range, or 0. Allocates nothing."""
    v = 0
    signals = ptr32(p)
    p = ptr32(uint(signals) + signals[_ENTRY])
    weight = 0  # Of the current leaf, out of 2^15; zero while no ramp has been entered.
    earlier = 0  # Whether an earlier leaf has written its share
    while True:
        v = p[0]
        while not v:
            total = p[1] - _FULL_SCALE
            v = p[2]
            while v:
                m = p[3] - _MANTISSA_BIAS
                v = signals[v]
                total = (((v >> 15) * m + (((v & 0x7FFF) * m) >> 15)) >> p[4]) + total
                p = ptr32(uint(p) + 12)
                v = p[2]
            if p[4]:
                # What the shift drops is carried to the next tick, so slow states keep moving.
                total = p[4] - 1 + total
                p[4] = (((1 << p[3]) - 1) & total) + 1
            v = p[3]
            total >>= v
            v = p[5]
            v = signals[v]
            v = (v >> p[6]) + total
            if ((p[7] - v) | v) >> 31:
                if p[8]:
                    return p[8]
                v = 0 if v >> 31 else p[7]
            v <<= p[10]
            if weight:  # noqa: SIM102
                if p[11]:
                    total = (v & 0x7FFF) * weight
                    m = p[11]
                    if m >> 1:
                        # The leaves pass on what they drop, so that their sum is rounded once.
                        total += signals[m] if earlier else 0x4000
                        signals[m] = total & 0x7FFF
                    v = (v >> 15) * weight + (total >> 15)
                    if earlier:
                        v += signals[p[9]]
            signals[p[9]] = v
            p = ptr32(uint(p) + 48)
            v = p[0]
        if not v - _SPLIT:
            v = p[1]
            v = signals[v]
            v -= p[2]
            if not v >> 31:
                if not (v - p[3]) >> 31:
                    p = ptr32(uint(p) + p[4])
                    continue
                if not weight:
                    weight = 32768
                v = ((((v >> p[5]) * p[6]) >> 15) * weight) >> 15
                p[7] = v
                weight -= v
            p = ptr32(uint(p) + 32)
        elif not v - _ELSE:
            if not weight:
                p = ptr32(uint(p) + p[3])
                continue
            split = ptr32(uint(p) - p[1])
            v = split[7]
            if v:
                split[7] = 0
                weight = v
                earlier = 1
                p = ptr32(uint(p) + 16)
            else:
                p = ptr32(uint(p) + p[2])
        elif not v - _END:
            return 0
        elif not v - _JOIN:
            weight = 0
            earlier = 0
            p = ptr32(uint(p) + 4)
        elif not v - _PLAY:
            if p[2]:
                p[2] = p[2] - 1
            else:
                p[2] = p[3]
                v = p[4]
                if p[5]:
                    m = p[6]
                    while m:
                        v = (v >> 1) ^ p[5] if v & 1 else v >> 1
                        m -= 1
                    p[4] = v
                    signals[p[1]] = p[(v & p[7]) + 9]
                elif v < p[8]:
                    p[4] = v + 1
                    signals[p[1]] = p[v + 9]
            p = ptr32(uint(p) + ((p[8] << 2) + 36))
        elif not v - _PRODUCT:
            v = signals[p[2]] - p[3]
            m = signals[p[4]] - p[5]
            total = (((m & 0x7FFF) * (v >> 15)) >> 15) + (((m >> 15) * (v & 0x7FFF)) >> 15)
            v = (((m >> 15) * (v >> 15) + total + 2) >> 1) + p[6]
            if ((p[7] - v) | v) >> 31:
                v = 0 if v >> 31 else p[7]
            signals[p[1]] = v
            p = ptr32(uint(p) + 32)
        elif not v - _DELAY:
            v = p[3]
            m = p[v + 5]
            p[v + 5] = signals[p[2]]
            signals[p[1]] = m
            p[3] = v - 1 if v else p[4] - 1
            p = ptr32(uint(p) + ((p[4] << 2) + 20))
        else:
            p = ptr32(uint(p) + 4)
            signals[_ENTRY] = int(uint(p) - uint(signals))
    return 0  # Never reached, but viper wants every path to give an int.
