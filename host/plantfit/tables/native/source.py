"""Reads viper functions for the specialiser."""

import ast
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True, eq=False)
class Source:
    """A function, and the named integers of its module."""

    definition: ast.FunctionDef
    constants: dict[str, int]


@cache
def functions(package: str, file: str) -> dict[str, Source]:
    """A module's functions, by name. It is read, never run."""
    module = ast.parse(files(package).joinpath(file).read_bytes())
    constants: dict[str, int] = {}
    for node in module.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("const"), [number])):
                constants[name] = ast.literal_eval(number)
            case ast.Assign([ast.Name(name)], ast.Constant(int(plain))):
                constants[name] = plain
    definitions = (node for node in module.body if isinstance(node, ast.FunctionDef))
    return {definition.name: Source(definition, constants) for definition in definitions}


def kernel() -> Source:
    return functions("plantfit_board", "kernel.py")["run"]


@cache
def assigned(node: ast.AST) -> frozenset[str]:
    """The variables that are given a value anywhere inside a statement."""
    names = (each for each in ast.walk(node) if isinstance(each, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Store))
