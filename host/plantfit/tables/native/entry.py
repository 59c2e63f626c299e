"""LLVM's text for the function that MicroPython calls, round a specialised one.

It assumes only what the viper code in any .mpy file of format 6.3 does, and that a bytearray's
fourth word points to its bytes. A small integer n is the word 2n + 1.
"""

from plantfit.tables.native import floats, llvm

BOUND = 3  # Of a step's arguments: its words, its table, and the step in Python or None

_NOT_AN_INTEGER = -(1 << 30)  # What stands for any other argument, or a missing one
_NONE, _SUBSCRIPT, _CALL = 0, 15, 27  # Places in MicroPython's table of helpers
_LOAD = 4  # In place of a value to store, it makes a subscript load.


def kernel(bits: int) -> str:
    """`run(table)`."""
    word = f"i{bits}"
    return _function(
        word,
        _bytes("table", 0),
        f"%result = call i32 @{llvm.NAME}(ptr %table)",
        _return_integer(word),
    )


def step(bits: int) -> str:
    """`step(words, table, in_python, setpoint, measured)`, in integers if `in_python` is None.

    Otherwise the words are an array of floats, through which the values pass. Keywords, a reading
    of None, a fault and anything out of range are left to `in_python`.
    """
    word = f"i{bits}"

    def subscript(index: int, value: str) -> str:
        place = 2 * (floats.GIVEN + index) + 1
        helper = _load(f"subscript{index}", "%runtime", _SUBSCRIPT)
        arguments = f"ptr %words.object, {word} {place}, {word} {value}"
        return f"{helper}\n%item{index} = call {word} %subscript{index}({arguments})"

    return _function(
        word,
        _load("context", "%self", 1),
        _load("constants", "%context", 3),
        _load("runtime", "%constants", 0),
        _load("none", "%runtime", _NONE, word),
        _load("in_python", "%given", BOUND - 1, word),
        _bytes("words", 0),
        _bytes("table", 1),
        _integer("setpoint", BOUND, word),
        _integer("measured", BOUND + 1, word),
        f"""%in_integers = icmp eq {word} %in_python, %none
        %keywords = shl {word} %named, 8
        %positional = sub {word} %count, {BOUND}
        %counts = or {word} %keywords, %positional
        br i1 %in_integers, label %run, label %check
        check:
        %two = icmp eq {word} %counts, 2
        %read = icmp ne {word} %measured.object, %none
        %usual = and i1 %two, %read
        br i1 %usual, label %store, label %slowly
        store:""",
        subscript(0, "%setpoint.object"),
        subscript(1, "%measured.object"),
        f"""br label %run
        run:
        %result = call i32 @{llvm.NAME}(ptr %words, ptr %table, i32 %setpoint, i32 %measured)
        br i1 %in_integers, label %integer, label %ran
        integer:""",
        _return_integer(word),
        """ran:
        %refused = icmp slt i32 %result, 0
        br i1 %refused, label %slowly, label %fetch
        fetch:""",
        subscript(2, str(_LOAD)),
        f"ret {word} %item2\nslowly:",
        _load("call", "%runtime", _CALL),
        f"""%rest = getelementptr ptr, ptr %given, i32 {BOUND}
        %answer = call {word} %call({word} %in_python, {word} %counts, ptr %rest)
        ret {word} %answer""",
    )


def _function(word: str, *lines: str) -> str:
    head = f"define {word} @entry(ptr %self, {word} %count, {word} %named, ptr %given)"
    return "\n".join([f"{head} {llvm.ATTRIBUTES} {{", *lines, "}"])


def _load(name: str, base: str, index: int | str, kind: str = "ptr") -> str:
    return f"""%{name}.at = getelementptr ptr, ptr {base}, i32 {index}
        %{name} = load {kind}, ptr %{name}.at"""


def _bytes(name: str, at: int) -> str:
    return _load(f"{name}.object", "%given", at) + "\n" + _load(name, f"%{name}.object", 3)


def _integer(name: str, at: int, word: str) -> str:
    return f"""%{name}.given = icmp ugt {word} %count, {at}
        %{name}.index = select i1 %{name}.given, i32 {at}, i32 0
        {_load(f"{name}.object", "%given", f"%{name}.index", word)}
        %{name}.small = trunc {word} %{name}.object to i1
        %{name}.long = sext {word} %{name}.object to i128
        %{name}.half = ashr i128 %{name}.long, 1
        %{name}.value = trunc i128 %{name}.half to i32
        %{name} = select i1 %{name}.small, i32 %{name}.value, i32 {_NOT_AN_INTEGER}"""


def _return_integer(word: str) -> str:
    return f"""%result.long = sext i32 %result to i128
        %result.word = trunc i128 %result.long to {word}
        %result.twice = shl {word} %result.word, 1
        %result.object = or {word} %result.twice, 1
        ret {word} %result.object"""
