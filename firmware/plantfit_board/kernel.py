"""The kernel: runs a table's code once over its signals. docs/tables.md gives each instruction.

Signals lie in [0, 2^30). A product with a 17-bit mantissa is formed from the signal's two 15-bit
halves, so that nothing leaves int32. Tests are written as shifts and masks, not comparisons,
because viper makes a boolean of each comparison before it branches.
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
    at = int(p)  # The first two locals live in registers.
    origin = at
    signals = ptr32(at)
    at += signals[_ENTRY]
    bias = _FULL_SCALE
    mantissa_bias = _MANTISSA_BIAS
    low_half = 0x7FFF
    weight = 0  # Of the current leaf, out of 2^15; zero while no ramp has been entered.
    earlier = 0  # All ones once an earlier leaf has written its share.
    while True:
        p = ptr32(at)
        op = p[0]
        if not op:
            total = p[1] - bias
            value = signals[p[2]] >> p[3]
            while p[4]:
                v = signals[p[4]]
                m = p[5] - mantissa_bias
                total += ((v >> 15) * m + (((v & low_half) * m) >> 15)) >> p[6]
                at += 12
                p = ptr32(at)
            if p[6]:
                # What the shift drops is carried to the next tick, so slow states keep moving.
                total += p[6] - 1
                p[6] = (total & ((1 << p[5]) - 1)) + 1
            value += total >> p[5]
            if (value | (p[7] - value)) >> 31:
                if p[8]:
                    return p[8]
                value = 0 if value < 0 else p[7]
            value <<= p[10]
            if weight:  # noqa: SIM102
                if p[11]:
                    value = (value >> 15) * weight + (((value & low_half) * weight) >> 15)
                    value += signals[p[9]] & earlier
            signals[p[9]] = value
            at += 48
        elif not op - _SPLIT:
            v = signals[p[1]] - p[2]
            if v >> 31:
                at += 32
            elif (v - p[3]) >> 31:
                if not weight:
                    weight = 32768
                m = (weight * (((v >> p[5]) * p[6]) >> 15)) >> 15
                p[7] = m
                weight -= m
                at += 32
            else:
                at += p[4]
        elif not op - _ELSE:
            if not weight:
                at += p[3]
                continue
            split = ptr32(at - p[1])
            if split[7]:
                weight = split[7]
                split[7] = 0
                earlier = 0 - 1
                at += 16
            else:
                at += p[2]
        elif not op - _END:
            return 0
        elif not op - _JOIN:
            weight = 0
            earlier = 0
            at += 4
        elif not op - _PRODUCT:
            v = signals[p[2]] - p[3]
            m = signals[p[4]] - p[5]
            total = (((v >> 15) * (m & low_half)) >> 15) + (((v & low_half) * (m >> 15)) >> 15)
            value = (((v >> 15) * (m >> 15) + total + 2) >> 1) + p[6]
            if (value | (p[7] - value)) >> 31:
                value = 0 if value < 0 else p[7]
            signals[p[1]] = value
            at += 32
        elif not op - _DELAY:
            v = p[3]
            value = p[5 + v]
            p[5 + v] = signals[p[2]]
            signals[p[1]] = value
            p[3] = v - 1 if v else p[4] - 1
            at += 20 + (p[4] << 2)
        elif not op - _PLAY:
            if p[2]:
                p[2] -= 1
            else:
                p[2] = p[3]
                v = p[4]
                if p[5]:
                    m = p[6]
                    while m:
                        v = (v >> 1) ^ (p[5] & (0 - (v & 1)))
                        m -= 1
                    p[4] = v
                    signals[p[1]] = p[9 + (v & p[7])]
                elif v < p[8]:
                    p[4] = v + 1
                    signals[p[1]] = p[9 + v]
            at += 36 + (p[8] << 2)
        else:
            at += 4
            signals[_ENTRY] = at - origin
    return 0  # Never reached, but viper wants every path to give an int.
