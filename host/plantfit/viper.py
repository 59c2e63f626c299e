"""Loads the firmware's own files under CPython, with stand-ins for MicroPython's viper."""

import __future__

import builtins
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from operator import attrgetter
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_PACKAGE = "plantfit_board"
_PAGE_BITS = 20  # Each buffer gets a page of made-up addresses, larger than any table.
_MOST_POINTERS = 50_000


class Memory(bytearray):
    """A bytearray that can be a key, by identity."""

    __hash__ = object.__hash__  # type: ignore[assignment]


class _Addressed(np.ndarray[Any, Any]):
    address: int


class _Pointers(dict[Any, memoryview]):
    """Viper's `ptr32`: the words from a buffer's start, or from an address inside one, to its end.

    The lookup itself is the cast, so it runs at C speed. An index past the end, or a store that
    leaves int32, raises.
    """

    def __init__(self) -> None:
        self._pages: WeakValueDictionary[int, Memory] = WeakValueDictionary()

    def __missing__(self, key: Memory | int) -> memoryview:
        if len(self) > _MOST_POINTERS:
            self.clear()  # Lets go of the buffers that the firmware has dropped.
        if isinstance(key, int):
            address = key
        else:
            address = id(key) << _PAGE_BITS
            self._pages[id(key)] = key
        page, offset = divmod(address, 1 << _PAGE_BITS)
        buffer = self._pages[page]
        words = np.frombuffer(buffer, np.intc, (len(buffer) - offset) // 4, offset).view(_Addressed)
        words.address = address
        view = self[key] = memoryview(words)
        return view


def _unchanged(value: Any) -> Any:
    return value


class Firmware:
    """One board's copy of the firmware, apart from `sys.modules` and from every other copy.

    `modules` stand in for the board's built-in modules, and `names` for its built-in functions.
    """

    def __init__(
        self, modules: Mapping[str, Any] | None = None, names: Mapping[str, Any] | None = None
    ) -> None:
        self._modules: dict[str, Any] = {"micropython": micropython_module(), **(modules or {})}
        self._builtins = {
            **vars(builtins),
            "__import__": self._import,
            "bytearray": Memory,
            "ptr32": _Pointers().__getitem__,
            "uint": attrgetter("obj.address"),
            **(names or {}),
        }

    def load(self, name: str = _PACKAGE) -> Any:
        """Import a firmware module by its full name."""
        if name not in self._modules:
            parent, _, child = name.rpartition(".")
            owner = self.load(parent) if parent else None
            code = _compiled(name)
            module = self._modules[name] = ModuleType(name)
            vars(module)["__builtins__"] = self._builtins
            try:
                exec(code, vars(module))
            except BaseException:
                del self._modules[name]
                raise
            if owner:
                setattr(owner, child, module)
        return self._modules[name]

    def _import(
        self, name: str, scope: Any = None, local: Any = None, wanted: Any = (), level: int = 0
    ) -> Any:
        if name.partition(".")[0] != _PACKAGE:
            return self._modules.get(name) or __import__(name, scope, local, wanted, level)
        module = self.load(name)
        for child in wanted or ():
            if child not in vars(module) and _source(f"{name}.{child}").is_file():
                self.load(f"{name}.{child}")
        return module if wanted else self._modules[_PACKAGE]


def micropython_module(**more: Callable[..., Any]) -> SimpleNamespace:
    return SimpleNamespace(viper=_unchanged, native=_unchanged, const=_unchanged, **more)


def _source(name: str) -> Traversable:
    below = name.split(".")[1:]
    place = files(_PACKAGE).joinpath(*below, "__init__.py")
    return place if place.is_file() else files(_PACKAGE).joinpath("/".join(below) + ".py")


@cache
def _compiled(name: str) -> CodeType:
    source = _source(name)
    if not source.is_file():
        raise ImportError(f"no module named {name!r}")
    # MicroPython never evaluates annotations.
    flags = __future__.annotations.compiler_flag
    code: CodeType = compile(source.read_bytes(), str(source), "exec", flags, dont_inherit=True)
    return code
