"""Partial evaluation of viper source: what is known is worked out, and the rest is written down.

With a table's code known, the kernel's dispatch, loops and tests of fields all fold away, and its
arithmetic is left. With nothing known, the result is the kernel itself.
"""

import ast
import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from plantfit.tables.native import form
from plantfit.tables.native.form import Assign, Goto, If, Label, Statement, Value, Word, operation
from plantfit.tables.native.memories import Assumptions, Memory
from plantfit.tables.native.source import Source, assigned

_COUNTER = "p"  # The kernel's place in the table. Each of its values gets code of its own.
_SYMBOLS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.LShift: "<<", ast.RShift: ">>"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.Lt: "<", ast.Gt: ">"},
}


class Pointer(NamedTuple):
    memory: str
    offset: Value = 0  # In bytes


@dataclass
class _Path:
    """One way through the source: where its statements go, and what is known on it."""

    code: list[Statement]
    known: dict[str, int | Pointer]
    tested: dict[Value, bool] = field(default_factory=dict)

    def branch(self, code: list[Statement], test: Value, outcome: bool) -> _Path:
        lasts = not any(isinstance(part, Word) for part in form.parts(test))
        return _Path(code, dict(self.known), self.tested | ({test: outcome} if lasts else {}))

    @property
    def place(self) -> int | None:
        counter = self.known.get(_COUNTER)
        offset = counter.offset if isinstance(counter, Pointer) else None
        return offset if isinstance(offset, int) else None


def specialise(
    source: Source,
    memories: Mapping[str, Memory],
    arguments: Sequence[Pointer | int | str],
    names: Mapping[str, Source | Pointer | form.Call | int] | None = None,
) -> form.Function:
    """`source` called with `arguments`, of which the strings are left as parameters.

    `names` gives the meaning of the functions and other outer names that it uses, as written.
    """
    assumptions = Assumptions(dict(memories))
    while True:
        assumptions.settled = True
        whole = _Pass(assumptions, names or {}, count(), set())
        start = _Path([], {})
        start.code.append(form.Return(_Call(whole, source).inline(start, arguments)))
        if assumptions.settled:
            integers = tuple(each for each in arguments if isinstance(each, str))
            return form.Function(tuple(memories), integers, start.code, whole.touched)


class _Pass(NamedTuple):
    assumptions: Assumptions
    names: Mapping[str, Source | Pointer | form.Call | int]
    numbers: Iterator[int]
    touched: set[Word]


class _Call:
    """One call of a function, written out in its caller's code."""

    def __init__(self, whole: _Pass, source: Source) -> None:
        self._whole, self._source, self._end = whole, source, next(whole.numbers)
        self._heads: dict[tuple[int, int], int] = {}  # (place, a loop's line): label
        self._arrived: dict[int, list[_Path]] = {}
        self._queue: list[tuple[tuple[int, int], ast.While, list[ast.stmt]]] = []

    def inline(self, caller: _Path, arguments: Sequence[Any]) -> str:
        definition, path = self._source.definition, _Path(caller.code, {})
        for parameter, argument in zip(definition.args.args, arguments, strict=True):
            self._set(path, parameter.arg, argument)
        self._block([*definition.body, ast.Return(None)], [path], [])
        # Tables only jump forward, so in this order every way into a loop's head is known first.
        while self._queue:
            key, loop, rest = heapq.heappop(self._queue)
            caller.code.append(Label(self._heads[key]))
            path = _merged(self._arrived.pop(self._heads[key]), caller.code)
            if key[0] < 0:
                self._forget(path, assigned(definition if path.place is None else loop))
            self._block([ast.If(loop.test, [*loop.body, loop], []), *rest], [path], [])
        caller.code.append(Label(self._end))
        return self._variable("result")

    def _variable(self, name: str) -> str:
        return f"{name}{self._end}"

    def _forget(self, path: _Path, names: frozenset[str]) -> None:
        for name in names:
            known = path.known.pop(name, None)
            if isinstance(known, Pointer):
                path.known[name] = Pointer(known.memory, self._variable(name))

    def _set(self, path: _Path, name: str, value: Value | Pointer) -> None:
        variable = self._variable(name)
        number = value.offset if isinstance(value, Pointer) else value
        path.code.append(Assign(variable, number))
        path.tested = {t: o for t, o in path.tested.items() if variable not in form.parts(t)}
        if isinstance(value, int | Pointer):
            path.known[name] = value
        else:
            path.known.pop(name, None)
        if not isinstance(number, int):
            self._forget(path, frozenset([name]))

    def _block(self, nodes: list[ast.stmt], paths: list[_Path], after: list[Any]) -> list[_Path]:
        """Returns the paths that reach the end. `after` is the source that would then follow."""
        for index, node in enumerate(nodes):
            rest = nodes[index + 1 :] + after
            paths = [out for path in paths for out in self._statement(node, path, rest)]
        return paths

    def _statement(self, node: ast.stmt, path: _Path, rest: list[ast.stmt]) -> list[_Path]:
        match node:
            case ast.If():
                return self._if(node, path, rest)
            case ast.Assign([ast.Name(name)], value):
                return self._assign(path, name, self._value(value, path))
            case ast.AugAssign(ast.Name(name) as target, symbol, value):
                self._set(path, name, self._value(ast.BinOp(target, symbol, value), path))
            case ast.Assign([ast.Subscript() as target], value):
                stored, word = self._value(value, path), self._word(target, path)
                self._whole.assumptions.store(word, stored)
                path.code.append(Assign(word, stored))
            case ast.While():
                return self._while(node, path, rest)
            case ast.Continue():
                at = next(i for i, later in enumerate(rest) if isinstance(later, ast.While))
                return self._statement(rest[at], path, rest[at + 1 :])
            case ast.Return(result):
                self._set(path, "result", self._value(result, path) if result else 0)
                path.code.append(Goto(self._end))
                return []
            case ast.Expr(ast.Call() as call):
                self._value(call, path)
            case ast.Expr(ast.Constant()) | ast.Pass():
                pass
            case _:
                raise NotImplementedError(ast.unparse(node))
        return [path]

    def _assign(self, path: _Path, name: str, value: Value | Pointer) -> list[_Path]:
        """Where the kernel may start at one of a few places, each gets a path."""
        if name == _COUNTER and isinstance(value, Pointer) and isinstance(value.offset, Word):
            places = self._whole.assumptions.possible(value.offset)
            if isinstance(places, frozenset):
                *others, last = sorted(places)
                paths = []
                for place in others:
                    choice = If(operation("==", value.offset, place))
                    path.code.append(choice)
                    paths.append(path.branch(choice.yes, choice.test, True))
                    path = path.branch(choice.no, choice.test, False)
                for each, place in zip([*paths, path], [*others, last], strict=True):
                    self._set(each, name, Pointer(value.memory, place))
                return [*paths, path]
        self._set(path, name, value)
        return [path]

    def _test(self, node: ast.expr, path: _Path) -> Value:
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return operation("==", self._test(node.operand, path), 0)
        test = form.as_test(self._value(node, path))
        return 1 if self._whole.assumptions.is_positive(test) else test

    def _if(self, node: ast.If, path: _Path, rest: list[ast.stmt]) -> list[_Path]:
        test = self._test(node.test, path)
        outcome = bool(test) if isinstance(test, int) else path.tested.get(test)
        if outcome is not None:
            return self._block(node.body if outcome else node.orelse, [path], rest)
        choice = If(test)
        path.code.append(choice)
        ends = self._block(node.body, [path.branch(choice.yes, test, True)], rest)
        ends += self._block(node.orelse, [path.branch(choice.no, test, False)], rest)
        # Paths that have come to different instructions stay apart, until their loop's head.
        return [_merged(ends, path.code)] if len({end.place for end in ends}) == 1 else ends

    def _while(self, loop: ast.While, path: _Path, rest: list[ast.stmt]) -> list[_Path]:
        place = path.place if _COUNTER in assigned(loop) else None
        if _COUNTER not in assigned(loop) and (-1, loop.lineno) not in self._heads:
            test = self._test(loop.test, path)
            if isinstance(test, int):
                return self._block([*loop.body, loop] if test else [], [path], rest)
        key = -1 if place is None else place, loop.lineno
        if key not in self._heads:
            self._heads[key] = next(self._whole.numbers)
            self._arrived[self._heads[key]] = []
            heapq.heappush(self._queue, (key, loop, rest))
        if place is not None or self._heads[key] in self._arrived:
            self._arrived[self._heads[key]].append(path)
        path.code.append(Goto(self._heads[key]))
        return []

    def _word(self, node: ast.Subscript, path: _Path) -> Word:
        (memory, offset), index = self._value(node.value, path), self._value(node.slice, path)
        place = 0
        match index:
            case int():
                place, index = index, 0
            case form.Operation("+", varying, int(place)):
                index = varying
        if isinstance(offset, int):
            place, offset = place + offset // 4, 0
        word = Word(memory, place, operation("+", offset, operation("<<", index, 2)))
        if word.beyond == 0:
            self._whole.touched.add(word)
        return word

    def _value(self, node: ast.expr, path: _Path) -> Any:
        match node:
            case ast.Name(name) if name in path.known:
                return path.known[name]
            case ast.Name(name) if name in self._source.constants:
                return form.wrapped(self._source.constants[name])
            case ast.Name(name):
                return self._whole.names.get(name, self._variable(name))
            case ast.Constant(int(number)):
                return int(number)
            case ast.Subscript():
                word = self._word(node, path)
                known = self._whole.assumptions.possible(word)
                return min(known) if isinstance(known, frozenset) and len(known) == 1 else word
            case ast.BinOp(left, symbol, right) | ast.Compare(left, [symbol], [right]):
                operands = self._value(left, path), self._value(right, path)
                return _combined(_SYMBOLS[type(symbol)], *operands)
            case ast.IfExp(condition, yes, no):
                test = self._test(condition, path)
                if isinstance(test, int):
                    return self._value(yes if test else no, path)
                return form.Choice(test, self._value(yes, path), self._value(no, path))
            case ast.Call(ast.Name("int" | "uint"), [argument]):
                return self._value(argument, path)
            case ast.Call(ast.Name("ptr32"), [argument]):
                address = self._value(argument, path)
                return address if isinstance(address, Pointer) else Pointer(form.BUS, address)
            case ast.Call(function, arguments):
                callee = self._whole.names[ast.unparse(function)]
                if not isinstance(callee, Source):
                    return callee
                given = [self._value(argument, path) for argument in arguments]
                return _Call(self._whole, callee).inline(path, given)
        return self._whole.names[ast.unparse(node)]


def _combined(symbol: str, left: Any, right: Any) -> Value | Pointer:
    if not isinstance(left, Pointer):
        return operation(symbol, left, right)
    if isinstance(right, Pointer):
        return operation(symbol, left.offset, right.offset)
    return Pointer(left.memory, operation(symbol, left.offset, right))


def _merged(paths: list[_Path], code: list[Statement]) -> _Path:
    """What holds on all of the paths."""
    first, *others = paths
    known = {n: v for n, v in first.known.items() if all(o.known.get(n) == v for o in others)}
    return _Path(code, known)
