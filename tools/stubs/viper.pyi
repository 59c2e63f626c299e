# Viper's types, which .ci/run appends to MicroPython's builtins.pyi. A pointer is made from a
# buffer or an address, and is indexed for ints, so to mypy it is as good as a bytearray.
ptr8 = bytearray
ptr16 = bytearray
ptr32 = bytearray

def uint(pointer: object) -> int: ...
