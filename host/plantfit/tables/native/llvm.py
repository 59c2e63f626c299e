"""The specialised form as LLVM's text, and that as an optimised module."""

from functools import cache
from itertools import count
from typing import Any

import llvmlite.binding as binding

from plantfit.tables.native import form
from plantfit.tables.native.form import Assign, Goto, If, Label, Return, Statement, Value, Word

NAME = "specialised"
# Nothing may call a library, or keep a table of constants apart from the code.
ATTRIBUTES = 'nounwind noimplicitfloat "no-builtins" "no-jump-tables"="true"'
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "<<": "shl", ">>": "ashr"}
_ARITHMETIC |= {"&": "and", "|": "or", "^": "xor"}
_COMPARISONS = {"<": "slt", ">": "sgt", "==": "eq", "outside": "ugt"}


def text(function: form.Function, name: str = NAME, inlined: bool = False) -> str:
    """The function's memories must not overlap. One that is `inlined` leaves no code of its own."""
    linkage, inlining = ("internal", "alwaysinline") if inlined else ("", "")
    parameters = [f"ptr noalias %{memory}" for memory in function.memories]
    parameters += [f"i32 %{each}" for each in function.integers]
    writer = _Writer()
    writer.write([Assign(each, f"%{each}") for each in function.integers])
    writer.write(function.body)
    return "\n".join(
        [
            f"define {linkage} i32 @{name}({', '.join(parameters)}) {inlining} {ATTRIBUTES} {{",
            *(f"%{name}.slot = alloca i32" for name in sorted(writer.variables)),
            *writer.lines,
            "unreachable\n}\n",
        ]
    )


@cache
def _initialise() -> None:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()


def target_machine(triple: str, **options: Any) -> Any:
    _initialise()
    return binding.Target.from_triple(triple).create_target_machine(opt=2, **options)


def optimised(source: str, machine: Any) -> Any:
    module = binding.parse_assembly(source)
    module.verify()  # Past here, a mistake would abort the process.
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = binding.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: set[str] = set()
        self._numbers = count()

    def write(self, body: list[Statement]) -> None:
        add = self.lines.append
        for statement in body:
            match statement:
                case Assign(target, value):
                    add(f"store {_order(target)}i32 {self._value(value)}, ptr {self._at(target)}")
                case If(test, yes, no):
                    truth, name = self._truth(test), f"if{next(self._numbers)}"
                    add(f"br i1 {truth}, label %{name}.yes, label %{name}.no\n{name}.yes:")
                    self.write(yes)
                    add(f"br label %{name}.end\n{name}.no:")
                    self.write(no)
                    add(f"br label %{name}.end\n{name}.end:")
                case Label(number):
                    add(f"br label %at{number}\nat{number}:")
                case Goto(number):
                    add(f"br label %at{number}\nafter{next(self._numbers)}:")
                case Return(value):
                    add(f"ret i32 {self._value(value)}\nafter{next(self._numbers)}:")

    def _result(self, instruction: str) -> str:
        name = f"%.{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _at(self, place: str | Word) -> str:
        if isinstance(place, str):
            self.variables.add(place)
            return f"%{place}.slot"
        offset = self._value(form.operation("+", place.beyond, form.wrapped(4 * place.place)))
        if place.memory == form.BUS:
            return self._result(f"inttoptr i32 {offset} to ptr")
        return self._result(f"getelementptr inbounds i8, ptr %{place.memory}, i32 {offset}")

    def _truth(self, test: Value) -> str:
        if isinstance(test, form.Operation) and test.symbol in _COMPARISONS:
            left, right = self._value(test.left), self._value(test.right)
            return self._result(f"icmp {_COMPARISONS[test.symbol]} i32 {left}, {right}")
        return self._result(f"icmp ne i32 {self._value(test)}, 0")

    def _value(self, value: Value) -> str:
        if isinstance(value, int) or (isinstance(value, str) and value[0] == "%"):
            return str(value)
        if isinstance(value, str | Word):
            return self._result(f"load {_order(value)}i32, ptr {self._at(value)}")
        if isinstance(value, form.Call):
            return self._result(f"call i32 @{value.function}(ptr %{value.memory})")
        if isinstance(value, form.Choice):
            yes, no = self._value(value.yes), self._value(value.no)
            return self._result(f"select i1 {self._truth(value.test)}, i32 {yes}, i32 {no}")
        if value.symbol in _COMPARISONS:
            return self._result(f"zext i1 {self._truth(value)} to i32")
        left, right = self._value(value.left), self._value(value.right)
        return self._result(f"{_ARITHMETIC[value.symbol]} i32 {left}, {right}")


def _order(place: str | Word) -> str:
    return "volatile " if isinstance(place, Word) and place.memory == form.BUS else ""
