"""Gives a module's private names and parameters the same few short names as every other module's.

MicroPython keeps each distinct name in RAM for ever. A class that is inherited from in another
module must therefore have no private member, and a test holds that.
"""

import ast
from collections.abc import Collection, Mapping

_CALLED_BY_USERS = "controller.py", "several.py"  # Any of their parameters may be a keyword.


def shorten(trees: Mapping[str, ast.Module]) -> None:
    """Changes each tree, given by its path, in place."""
    kept = {name for tree in trees.values() for name in _named_from_outside(tree)}
    for path, tree in trees.items():
        private = [name for name in _names(tree) if name[0] == "_" and name.strip("_") == name[1:]]
        _rename(tree, _numbered("_", private, kept | {"_"}), members=True)
        for function in _outer_functions(tree) * (not path.endswith(_CALLED_BY_USERS)):
            own = [each.arg for each in _parameters(function) if each.arg not in ("self", "_")]
            for part in (*_parameters(function), *function.body):
                _rename(part, _numbered("_p", own, kept), members=False)


def _named_from_outside(tree: ast.Module) -> list[str]:
    """Keywords, and private members of anything but `self`."""
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.keyword(str(name)) | ast.alias(name):
                names.append(name)
            case ast.Attribute(owner, name) if name[0] == "_" and ast.unparse(owner) != "self":
                names.append(name)
    return names


def _outer_functions(parent: ast.Module | ast.ClassDef) -> list[ast.FunctionDef]:
    own = [node for node in parent.body if isinstance(node, ast.FunctionDef)]
    classes = (node for node in parent.body if isinstance(node, ast.ClassDef))
    return own + [method for each in classes for method in _outer_functions(each)]


def _parameters(function: ast.FunctionDef) -> list[ast.arg]:
    return [node for node in ast.walk(function.args) if isinstance(node, ast.arg)]


def _numbered(prefix: str, names: list[str], kept: Collection[str]) -> dict[str, str]:
    distinct = dict.fromkeys(name for name in names if name not in kept)
    return {name: f"{prefix}{number}" for number, name in enumerate(distinct)}


def _field(node: ast.AST, members: bool) -> str | None:
    """The field that holds the node's name."""
    match node:
        case ast.Name():
            return "id"
        case ast.arg():
            return "arg"
        case ast.FunctionDef() | ast.ClassDef():
            return "name"
        case ast.Attribute() if members:
            return "attr"
    return None


def _names(tree: ast.AST) -> list[str]:
    return [getattr(node, field) for node in ast.walk(tree) if (field := _field(node, True))]


def _rename(tree: ast.AST, short: Mapping[str, str], members: bool) -> None:
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [short.get(name, name) for name in node.names]
        elif (field := _field(node, members)) and getattr(node, field) in short:
            setattr(node, field, short[getattr(node, field)])
