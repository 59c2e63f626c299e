"""A rig's `kind = "module"` sensor: an HS3003 thermometer on a Pico's I2C bus.

mpremote mip install hs3003
mpremote cp hs3003_part.py :
"""

from hs3003 import HS3003  # type: ignore[import-not-found]
from machine import I2C, Pin  # type: ignore[import-not-found]

read = HS3003(I2C(0, sda=Pin(4), scl=Pin(5))).temperature
