"""Loads the firmware's own files under CPython, with stand-ins for MicroPython's viper."""

import __future__

import builtins
from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import count
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, Literal
from weakref import WeakValueDictionary

_PACKAGE = "plantfit_board"
_PAGE_BITS = 20  # Each buffer gets a page of made-up addresses, larger than any table.
_pages = count(1)
_buffers: "WeakValueDictionary[int, Memory]" = WeakValueDictionary()


class Memory(bytearray):
    """A bytearray that has an address, as each has on a board."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._page = next(_pages)
        _buffers[self._page] = self

    def __int__(self) -> int:
        return self._page << _PAGE_BITS

    __hash__ = object.__hash__  # type: ignore[assignment]


class _Pointers(dict[Any, memoryview]):
    """Views by buffer or address. The lookup itself is the cast, so it runs at C speed."""

    def __init__(self, item: Literal["B", "H", "i"], size: int) -> None:
        self._item, self._size = item, size

    def __missing__(self, key: "Memory | int") -> memoryview:
        if len(self) > 50_000:
            self.clear()  # Lets go of buffers that the firmware has dropped.
        page, offset = divmod(int(key), 1 << _PAGE_BITS)
        tail = memoryview(_buffers[page])[offset:]
        view = self[key] = tail[: len(tail) - len(tail) % self._size].cast(self._item)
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
            "ptr8": _Pointers("B", 1).__getitem__,
            "ptr16": _Pointers("H", 2).__getitem__,
            "ptr32": _Pointers("i", 4).__getitem__,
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
    return compile(source.read_bytes(), str(source), "exec", flags, dont_inherit=True)
